"""The evidence that is gathered around the timing, as far as it needs no GPU."""

import gc
import logging
import subprocess
import sys
from unittest import mock

import pytest
import torch

from syncpoint.diagnose.conditions import GpuReading
from syncpoint.measure.profile import kept_tensors
from syncpoint.measure.profile.holdings import Owners
from syncpoint.measure.profile.recompiles import CompilerWatch, SkippedGraphLog
from syncpoint.measure.timers.gc_pauses import GcWatch
from syncpoint.measure.timers.input_wait import LoaderWatch
from syncpoint.measure.workloads import snippet
from syncpoint.protocol.device import Device
from syncpoint.protocol.messages import TorchBuild
from syncpoint.protocol.peaks import Peaks
from syncpoint.protocol.script import LoaderSettings
from syncpoint.runner.peaks import PeakStore, distrust

PEAKS = Peaks({"float32": 1.0}, {"float32": 1.0}, 1.0, 2.0, 0.1, 64, 1e-6)
BUILD = TorchBuild("3.12", "2.11.0", "12.8")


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


def test_a_loader_in_compiled_code_is_watched_with_no_further_compilation(build):
    torch._dynamo.reset()
    workload = build(
        "loader = torch.utils.data.DataLoader(torch.ones(8, 2), 4)\n@torch.compile(backend='eager')\n"
        "def epoch():\n    for batch in loader:\n        batch.sum()\nepoch()\nepoch()",
        "epoch()",
    )
    watch, frames = LoaderWatch(workload), dict(torch._dynamo.utils.counters["frames"])
    for _ in range(2):
        with watch.installed():
            workload.call()
        workload.call()
    assert watch.batches >= 2 and torch._dynamo.utils.counters["frames"] == frames


ODD_OBJECTS = """
import weakref
class Dataset(list):
    def __getitem__(self, index):
        raise AssertionError
    __iter__ = __len__ = __getitem__
class Guarded(torch.Tensor):
    @classmethod
    def __torch_function__(cls, *_, **__):
        raise AssertionError
class Net(torch.nn.Linear):
    def parameters(self):
        raise AssertionError
data, guarded, net = Dataset([1, 2]), torch.ones(2).as_subclass(Guarded), Net(2, 2)
dead = weakref.proxy(Dataset())
listed = [1, dead]
lazy = torch.optim.SGD(torch.nn.LazyLinear(2).parameters())
base = torch.ones(4, requires_grad=True).clone()
with torch.no_grad():
    view = base[:2]
base.mul_(2)
broadcast, shrunk = torch.zeros(1).expand(10**6, 10**6), torch.zeros(10**7)
shrunk.untyped_storage().resize_(4)
zero = torch.zeros(4)
"""


def test_odd_objects_run_none_of_their_code_and_cost_no_other_evidence(build):
    workload = build(ODD_OBJECTS, "pass")
    values = {one.path: one.values for one in kept_tensors.describe(workload, "cpu").tensors}
    assert [path for path in values if values[path] == "zero"] == ["zero"]
    with torch._C.DisableTorchFunction():
        owners = Owners(workload.variables)
    assert owners.modules[workload.variables["net"].weight.data_ptr()] == "net"


def test_many_large_variables_share_one_limit_and_a_later_tensor_is_still_found(build):
    setup = "".join(f"rows{index} = [torch.ones(1)] * 15_000\n" for index in range(30))
    kept = kept_tensors.describe(build(f"{setup}last = [torch.ones(1)] * 3", "pass"), "cpu")
    assert kept.counts["rows0"] == 15_000 and kept.counts["rows29"] < 1_000 and kept.counts["last"] == 3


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


def test_peaks_are_measured_once_for_each_card_driver_and_torch(tmp_path):
    measure = mock.Mock(return_value=PEAKS)
    for device in (Device("A", "GPU-1", "580"), Device("A", "GPU-1", "580"), Device("A", "GPU-1", "590")):
        store = PeakStore(device, tmp_path)
        assert store.get(BUILD, measure) == store.get(BUILD, measure) == PEAKS
    assert measure.call_count == 2
    PeakStore(device, tmp_path).get(BUILD._replace(version="2.13.0"), measure)
    assert measure.call_count == 3


@pytest.mark.parametrize(
    ("reasons", "processes", "said"), [(0x04, 1, "None"), (0x24, 1, "throttled"), (0, 2, "another process")]
)
def test_peaks_of_a_hot_or_shared_card_are_not_trusted(reasons, processes, said):
    assert said in str(distrust([GpuReading("start", 1980, 2619, reasons, 50, processes)]))


def test_peaks_survive_a_bad_cache_and_a_failure_is_not_kept(tmp_path):
    device = Device("A", "GPU-1", "580")
    assert PeakStore(device, tmp_path).get(BUILD, lambda: None) is None and not list(tmp_path.iterdir())
    PeakStore(device, tmp_path).get(BUILD, lambda: PEAKS)
    [file] = tmp_path.iterdir()
    file.write_text("{")
    assert PeakStore(device, tmp_path).get(BUILD, lambda: PEAKS) == PEAKS
    assert PeakStore(device, file / "unwritable").get(BUILD, lambda: PEAKS) == PEAKS
