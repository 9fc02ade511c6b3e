"""Which advice real operators get. They are profiled on the CPU, and each test gives its kernels' times."""

from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from syncpoint.diagnose.findings import (
    Context,
    cached_result,
    data_movement,
    float64,
    slow_operator,
    unfused_attention,
)
from syncpoint.diagnose.roofline.runs import operator_runs, seconds_of
from syncpoint.diagnose.roofline.totals import Roofline
from syncpoint.diagnose.stalls.cost import CallTimes
from syncpoint.protocol.memory import HeldBlock, Holdings
from syncpoint.protocol.observations import Observations
from syncpoint.protocol.peaks import Peaks
from tests.support.cpu_profile import profiled_call

RATES = {"float32": 50e12, "tf32": 400e12, "bfloat16": 800e12}
PEAKS = Peaks(RATES, RATES, 3e12, 6e12, 50e9, 50 * 2**20, 1e-6)
X, Y = torch.randn(512, 512), torch.randn(512, 512)
Q, K, V = torch.randn(3, 2, 64, 16)


def findings(detector, call, microseconds, held=(), kernel=None, **environment):
    profiled = profiled_call(call, list(microseconds))
    profiled.held = Holdings(list(held), [], {})
    for op in profiled.work:
        op.end = op.start + microseconds[op.name.removeprefix("aten::")] * 1000
        op.name = kernel or op.name
    runs = operator_runs(profiled, profiled, PEAKS, cudnn_uses_tf32=True)
    analysis = SimpleNamespace(
        runs=runs,
        roofline=Roofline(runs),
        peaks=PEAKS,
        times=CallTimes(seconds_of(runs), True, seconds_of(runs), host=0),
        saving_of=lambda seconds, launches=0: seconds,
        profile=SimpleNamespace(detailed=[profiled], frames=[]),
        lines={},
    )
    metrics = {"launches": SimpleNamespace(high=len(runs))}
    return detector.detect(Context(Observations(environment=environment), (), metrics, analysis))


@pytest.mark.parametrize(
    ("call", "operator", "said", "saved"),
    [
        (lambda: torch.cat([X, Y[:1]]), "cat", "Allocate the whole tensor once", 100),
        (lambda: torch.cat([X, Y]), "cat", "need no joining", 50),
        (lambda: F.pad(X, (1, 1)), "copy_", "folds a pad", 50),
        (lambda: X.T.contiguous(), "copy_", "Drop a .clone()", 100),
        (lambda: X.half(), "copy_", "model.to(dtype)", 100),
        (lambda: Y.half(), "copy_", "F.rms_norm", 50),
    ],
)
def test_a_copys_advice_and_saving_fit_its_purpose(call, operator, said, saved):
    weight = HeldBlock(X.data_ptr(), X.nbytes, "setup", None, True, "parameters", "net")
    [found] = findings(data_movement, lambda: call().neg(), {operator: 100, "neg": 10}, [weight])
    assert said in found.fix and found.saving == pytest.approx(saved * 1e-6)


@pytest.mark.parametrize(
    ("weights", "is_found"),
    [
        (lambda scores: (scores / 4).masked_fill(scores < 0, -9).softmax(-1), True),
        (lambda scores: scores.softmax(1), False),
        (lambda scores: scores.tanh().softmax(-1), False),
    ],
)
def test_sdpa_is_advised_only_for_what_it_computes(weights, is_found):
    times = dict.fromkeys(("bmm", "div", "masked_fill_", "tanh", "_softmax"), 100)
    assert bool(findings(unfused_attention, lambda: weights(Q @ K.mT) @ V, times)) == is_found


def test_the_advice_for_multihead_attentions_fast_path_leads_to_sdpa():
    layer, padding = torch.nn.MultiheadAttention(16, 2, batch_first=True).eval(), torch.zeros(2, 64).bool()

    def call():
        with torch.no_grad():
            layer(Q, Q, Q, key_padding_mask=padding, need_weights=False)

    times = {"bmm": 100, "_masked_softmax": 100}
    [found] = findings(unfused_attention, call, times)
    assert found.fix.startswith("Call torch.backends.mha.set_fastpath_enabled(False)")
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        assert findings(unfused_attention, call, times) == []
    finally:
        torch.backends.mha.set_fastpath_enabled(True)


@pytest.mark.parametrize(
    ("call", "operator", "kernel", "said"),
    [
        (lambda: X.view(4, -1).cumsum(1), "cumsum", "scan_innermost_dim", "Scan each long row"),
        (lambda: X.view(-1, 4).cumsum(1), "cumsum", "scan_innermost_dim", "No cause is known"),
        (lambda: X.view(4, -1).kthvalue(2), "kthvalue", "gatherKthValue", "Use sort or topk"),
        (lambda: X.view(-1, 4).kthvalue(2), "kthvalue", "gatherKthValue", "No cause is known"),
        (lambda: X.topk(2), "topk", "sbtopk::gatherTopK", "No cause is known"),
        (lambda: X.gather(0, Y.long() * 0), "gather", "_scatter_gather_elementwise_kernel", "No cause"),
    ],
)
def test_a_slow_operators_hint_fits_it(call, operator, kernel, said):
    [found] = findings(slow_operator, call, {operator: 1000}, kernel=kernel)
    assert said in found.fix


def test_a_slow_convolution_is_not_advised_what_is_on():
    image = torch.randn(1, 4, 8, 8).contiguous(memory_format=torch.channels_last)
    call, times = lambda: F.conv2d(image, torch.ones(4, 4, 3, 3)), {"convolution": 1000}
    [plain], [tuned] = (findings(slow_operator, call, times, cudnn_benchmark=on) for on in (False, True))
    assert plain.fix.endswith("Try torch.backends.cudnn.benchmark = True.") and "benchmark" not in tuned.fix


@pytest.mark.parametrize(
    ("operator", "call", "is_cached"),
    [
        ("add", lambda kept: X + kept, True),
        ("add", lambda kept: torch.add(X, Y, out=kept), False),
        ("_foreach_mul_", lambda kept: torch._foreach_mul_([X.clone(), kept], 2), False),
    ],
)
def test_a_buffer_that_calls_write_to_is_no_cached_result(operator, call, is_cached):
    kept = torch.ones(512, 512)
    block = HeldBlock(kept.data_ptr(), 2**26, "first_call", ("<stmt>", 2), True, None, None)
    assert bool(findings(cached_result, lambda: call(kept), {operator: 10}, [block])) == is_cached


def test_the_costly_promotion_to_float64_is_named_and_not_the_first():
    small, large = torch.ones(4).double(), torch.ones(512).double()
    [found] = findings(float64, lambda: (X[0, :4] + small, X * large), {"add": 2, "mul": 100})
    assert "float64[512]" in found.message
