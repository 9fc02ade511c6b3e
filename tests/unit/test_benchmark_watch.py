"""The evidence that is gathered around the timing, as far as it needs no GPU."""

import gc
import logging
import subprocess
import sys
from unittest import mock

import pytest
import torch

from syncpoint.measure.profile import kept_tensors
from syncpoint.measure.profile.recompiles import CompilerWatch, SkippedGraphLog
from syncpoint.measure.timers.gc_pauses import GcWatch
from syncpoint.measure.timers.input_wait import LoaderWatch
from syncpoint.measure.workloads import snippet
from syncpoint.protocol.device import Device
from syncpoint.protocol.observations import LoaderSettings
from syncpoint.protocol.peaks import Peaks
from syncpoint.runner.peaks import PeakStore

PEAKS = Peaks({"float32": 1.0}, {"float32": 1.0}, 1.0, 2.0, 0.1, 64, 1e-6)


@pytest.fixture
def build(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    return lambda setup, stmt: snippet.build(setup, stmt, {}, torch.device("cpu"), mock.Mock())


def test_kept_tensors_have_their_values_graphs_and_counts(build):
    workload = build(
        "zero, x, w = torch.zeros(4), torch.ones(4), torch.ones(4, requires_grad=True)\n"
        "total, losses = {'loss': 0}, []",
        "x.mul_(1e10)\nloss = (w * 2).sum()\ntotal['loss'] += loss\nlosses.append(loss)",
    )
    workload.call()
    first = {one.path: one for one in kept_tensors.describe(workload, "cpu").tensors}
    for _ in range(9):
        workload.call()
    kept = kept_tensors.describe(workload, "cpu")
    last = {one.path: one for one in kept.tensors}
    assert (last["zero"].values, first["x"].values, last["x"].values) == ("zero", "finite", "non_finite")
    assert last["total['loss']"].graph_nodes > 5 * first["total['loss']"].graph_nodes
    assert kept.counts == {"losses": 10} and kept.with_graphs == ["losses"]


def test_a_loaders_wait_has_its_line_and_the_loader_is_left_as_it_was(build):
    workload = build(
        "import time\nclass Slow(list):\n    def __getitem__(self, index):\n        time.sleep(0.001)\n"
        "        return index\nbatches = iter(torch.utils.data.DataLoader(Slow(range(100)), 5))",
        "a = 1\nb = next(batches)",
    )
    original, watch = torch.utils.data.DataLoader.__iter__, LoaderWatch(workload)
    with watch.installed():
        workload.call()
        workload.call()
    wait = watch.per_call(2, 1.0)
    assert wait.seconds >= 0.005 and wait.line == ("<stmt>", 2)
    assert wait.loader == LoaderSettings("Slow", 0, 5, False)
    assert torch.utils.data.DataLoader.__iter__ is original


def test_only_full_collections_are_pauses():
    callbacks = list(gc.callbacks)
    with GcWatch() as watch:
        gc.collect(0)
        gc.collect()
    pauses = watch.pauses(7, gc.get_freeze_count())
    assert len(pauses.full) == 1 and pauses.full[0] < pauses.total < pauses.seconds
    assert gc.callbacks == callbacks


def test_graph_breaks_and_skipped_cuda_graphs_have_their_lines(build):
    from torch._inductor.cudagraph_utils import log_cudagraph_skip_and_bump_counter

    torch._dynamo.reset()
    log = SkippedGraphLog()
    workload = build(
        "@torch.compile(backend='eager')\ndef block(t):\n    t = t + 1\n    print(end='')\n    return t * 2\n"
        "block(torch.ones(1))",
        "block(torch.ones(1))",
    )
    log_cudagraph_skip_and_bump_counter(
        'skipping cudagraphs due to cpu device.\n  File "<setup>", line 3, in block'
    )
    logging.getLogger("torch._inductor").removeHandler(log)
    activity = CompilerWatch(workload, log).stop()
    assert [one.stack for one in activity.graph_breaks if not one.skips_function] == [
        [("<setup>", 4, "block")]
    ]
    assert activity.skipped_graphs == [("skipping cudagraphs due to cpu device.", ("<setup>", 3))]


def test_naming_an_allocations_frames_does_not_import_the_compiler():
    code = (
        "import sys, torch\nfrom syncpoint.measure.profile import holdings\nprofiler = torch._C._profiler\n"
        "with holdings._without_importing_the_compiler():\n"
        "    assert profiler.symbolize_tracebacks([profiler.gather_traceback(True, False, False)])[0]\n"
        "assert 'torch._dynamo' not in sys.modules and '_inductor' not in vars(torch)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_peaks_are_measured_once_for_each_card_and_driver(tmp_path):
    measure = mock.Mock(return_value=PEAKS)
    for device in (Device("A", "GPU-1", "580"), Device("A", "GPU-1", "580"), Device("A", "GPU-1", "590")):
        store = PeakStore(device, tmp_path)
        assert store.get(measure) == store.get(measure) == PEAKS
    assert measure.call_count == 2


def test_peaks_survive_a_bad_cache_and_a_failure_is_not_kept(tmp_path):
    device = Device("A", "GPU-1", "580")
    assert PeakStore(device, tmp_path).get(lambda: None) is None and not list(tmp_path.iterdir())
    PeakStore(device, tmp_path).get(lambda: PEAKS)
    [file] = tmp_path.iterdir()
    file.write_text("{")
    assert PeakStore(device, tmp_path).get(lambda: PEAKS) == PEAKS
    assert PeakStore(device, file / "unwritable").get(lambda: PEAKS) == PEAKS
