"""FLOPs and bytes of real operators, as the profiler records them on a CPU."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from syncpoint.diagnose.roofline import floors, models
from syncpoint.diagnose.roofline.runs import operator_runs
from syncpoint.protocol.operators import Arguments, Operator, Tensor
from syncpoint.protocol.peaks import Peaks
from tests.support.cpu_profile import profiled_call

RATES = {"float32": 50e12, "tf32": 400e12, "bfloat16": 800e12}
PEAKS = Peaks(RATES, RATES, 3e12, 6e12, 50e9, 50 * 2**20, 1e-6)
SIZE = st.integers(1, 6)


def runs_of(call, *launching):
    profiled = profiled_call(call, launching)
    return operator_runs(profiled, profiled, PEAKS, cudnn_uses_tf32=True)


def work_of(call, *launching):
    [run] = runs_of(call, *launching)
    return run.work


def torchs_count(call):
    with FlopCounterMode(display=False) as counter:
        call()
    return counter.get_total_flops()


@settings(max_examples=25)
@given(
    st.integers(1, 3), st.integers(1, 3), st.integers(1, 3), st.integers(0, 2), st.integers(1, 2),
    st.integers(1, 3), st.booleans(), st.booleans(),
)  # fmt: skip
def test_convolutions(dimensions, window, stride, padding, dilation, groups, is_transposed, needs_gradient):
    kind = getattr(torch.nn, f"Conv{'Transpose' * is_transposed}{dimensions}d")
    layer = kind(
        2 * groups, 3 * groups, window, stride, padding, dilation=dilation, groups=groups, bias=False
    )
    x = torch.randn(2, 2 * groups, *[7] * dimensions, requires_grad=needs_gradient)
    forward, backward = runs_of(lambda: layer(x).sum().backward(), "convolution", "convolution_backward")
    assert forward.work.flops == torchs_count(lambda: layer(x))
    assert backward.work.flops == forward.work.flops * (1 + needs_gradient) and backward.in_backward
    if stride == dilation == 1 and not is_transposed:
        assert forward.work.bytes == x.nbytes + layer.weight.nbytes + layer(x).nbytes


@settings(max_examples=15)
@given(SIZE, SIZE, SIZE, SIZE)
def test_matmuls_through_the_operators_that_call_them(batch, rows, inner, columns):
    a, b, bias = torch.randn(batch, rows, inner), torch.randn(batch, inner, columns), torch.randn(columns)
    for call in (
        lambda: a @ b,
        lambda: F.linear(a, b[0].T, bias),
        lambda: torch.einsum("bij,bjk->bik", a, b),
    ):
        runs = runs_of(call, "mm", "bmm", "addmm")
        assert sum(run.work.flops for run in runs) == torchs_count(call)


def test_under_autocast_and_vmap_the_operator_that_really_runs_is_counted():
    a, b = torch.randn(2, 5, 8, 8)
    with torch.autocast("cpu", torch.bfloat16):
        *casts, product = runs_of(lambda: torch.mm(a[0], b[0]), "copy_", "resolve_conj")
    assert [run.family for run in casts] == ["copy", "copy"] and product.precision == "bfloat16"
    assert work_of(lambda: torch.vmap(torch.mm)(a, b), "bmm").flops == 5 * 2 * 8**3


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_traced_convolution():
    layer, x = torch.nn.Conv2d(2, 3, 3), torch.randn(1, 2, 8, 8)
    traced = torch.jit.trace(layer, x)
    assert work_of(lambda: traced(x), "_convolution").flops == torchs_count(lambda: layer(x))


@pytest.mark.parametrize(("name", "position"), models.ATTENTION.items())
def test_is_causal_is_where_torch_has_it(name, position):
    assert getattr(torch.ops.aten, name).default._schema.arguments[position].name == "is_causal"


@given(SIZE, SIZE, st.booleans())
def test_attention_counts_the_pairs_that_its_mask_leaves(queries, keys, is_causal):
    q, k = (Tensor((2, 3, n, 8), (24 * n, 8 * n, 8, 1), "bfloat16", 2, True, n) for n in (queries, keys))
    arguments = Arguments([[q], [k], [k], [], []], [None] * 4 + [is_causal], False)
    work = models.work_of(
        Operator("aten::_scaled_dot_product_flash_attention", None, 0, 1, arguments), models.Allocated(0, {})
    )
    mask = torch.ones(queries, keys)
    assert work.flops == 2 * 3 * (mask.tril() if is_causal else mask).sum() * 8 * 4


X, Y, OUT = torch.randn(3, 64, 128).unbind()
X, Y, OUT = X.clone(), Y.clone(), OUT.clone()
ROW, IDS, N = torch.randn(128), torch.arange(4), X.nbytes


@pytest.mark.parametrize(
    ("operator", "call", "moved"),
    [
        ("add", lambda: X + Y, 3 * N),
        ("add", lambda: X + X, 2 * N),
        ("add", lambda: torch.add(*X.chunk(2)), 1.5 * N),
        ("sub", lambda: (z := X.clone())[1:] - z[:-1], 2 * N - ROW.nbytes),
        ("add", lambda: X + ROW.expand(64, 128), 2 * N + ROW.nbytes),
        ("add", lambda: torch.add(X, Y, out=OUT), 3 * N),
        ("add_", lambda: OUT.add_(X), 3 * N),
        ("fill_", lambda: OUT.fill_(1), N),
        ("copy_", lambda: X.half(), 1.5 * N),
        ("cat", lambda: torch.cat([X, Y]), 4 * N),
        ("sum", lambda: X.sum(0), N + ROW.nbytes),
        ("_softmax", lambda: X.softmax(-1), 2 * N),
        ("index_select", lambda: X.index_select(0, IDS), 8 * ROW.nbytes + IDS.nbytes),
        ("index_add_", lambda: OUT.index_add_(0, IDS, X[:4]), 8 * ROW.nbytes + IDS.nbytes),
        ("index_fill_", lambda: OUT.index_fill_(0, IDS, 0), 4 * ROW.nbytes + IDS.nbytes),
        ("_index_put_impl_", lambda: OUT.index_put_((IDS,), ROW.expand(4, 128)), 5 * ROW.nbytes),
        ("linalg_vector_norm", lambda: X.norm(dim=0), N + ROW.nbytes),
        (
            "upsample_trilinear3d",
            lambda: F.interpolate(X.view(1, 1, 8, 8, 128), scale_factor=2, mode="trilinear"),
            9 * N,
        ),
        ("__rshift__", lambda: X.view(torch.int32) >> Y.view(torch.int32), 3 * N),
        ("sort", lambda: X.sort(), 4 * N),
        ("_foreach_add_", lambda: torch._foreach_add_([OUT, Y], [X, X]), 5 * N),
    ],
)
def test_bytes_are_each_input_read_and_each_output_written(operator, call, moved):
    assert work_of(call, operator).bytes == moved


def test_a_long_tensor_list_is_counted_whole():
    parameters = [torch.randn(256, requires_grad=True) for _ in range(100)]
    for parameter in parameters:
        parameter.grad = torch.randn(256)
    optimizer = torch.optim.AdamW(parameters, fused=True)
    optimizer.step()
    assert work_of(optimizer.step, "_fused_adamw_").bytes == pytest.approx(7 * 100 * 1024, rel=0.01)


def test_what_has_no_model_is_not_counted_as_nothing():
    square = torch.eye(8)
    assert work_of(lambda: torch.linalg.inv_ex(square), "linalg_inv_ex") is None
    assert work_of(lambda: torch.fft.rfft(X), "_fft_r2c") is None
    assert work_of(lambda: OUT.index_put_((IDS,), ROW), "_index_put_impl_") is None
    sparse = square.to_sparse()
    assert work_of(lambda: torch.mm(sparse, square), "mm") is None


def test_recording_arguments_does_not_make_autograd_copy_gradients():
    weight = torch.randn(64, 128, requires_grad=True)
    assert runs_of(lambda: (weight * X).backward(Y), "copy_") == []


@given(st.floats(0, 1e10), st.floats(0, 1e10))
def test_more_bytes_never_lower_the_floor(some, more):
    assert (
        floors.floor(PEAKS, 0, None, some + more).seconds
        >= floors.floor(PEAKS, 0, None, some).seconds * 0.999999
    )
