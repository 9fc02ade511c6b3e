"""Makes one call, and records what it returned, bound and wrote in place.

Changes are found by value, since a Triton kernel, a CUDA graph or `.data` leaves a tensor's version alone.
"""

import hashlib
import json
import random
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch

from syncpoint.measure.outputs import reachable
from syncpoint.measure.outputs.observable import Observable
from syncpoint.measure.outputs.reachable import Found
from syncpoint.measure.outputs.saved import RESULT, Output, RandomStates, SavedCall, reduced, sample_positions
from syncpoint.measure.workloads import builder
from syncpoint.measure.workloads.base import Workload

# Values that are kept in all: of the tensors that were there before the call, and of those that it made.
_MOST_EARLIER_VALUES, _MOST_NEW_VALUES = 2**24, 2**25
_UNCHANGED_SAMPLE = 4096
_CHUNK_VALUES = 2**24
# A larger tensor on the host may be a dataset that is mapped from disk.
_MOST_SUMMED_HOST_VALUES = 2**28
# If reading the variables takes longer than this, the outputs go unchecked, and the timings are still taken.
_LONGEST_READ_SECONDS = 15
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# What an exotic tensor raises when it is copied. That is no fault of the benchmark's.
UNREADABLE = (RuntimeError, TypeError, ValueError, OverflowError, AssertionError, AttributeError)


class _Contents(NamedTuple):
    shape: list[int]
    dtype: torch.dtype
    values: torch.Tensor
    checksum: int | None
    version: int


def capture(workload: Workload, seed: int | None, evaluate: Callable[[], object] | None = None) -> SavedCall:
    """Records one call. A caller that profiles it passes its own `evaluate`. With no seed, none is set."""
    observable, after_setup = workload.observable, _global_random_state()
    earlier, _, generators = reachable.search(observable.variables(), workload.is_users)
    before = _read(_with_counts(earlier.values(), _MOST_EARLIER_VALUES))
    # One set-up may have drawn more random numbers than the other.
    if seed is not None:
        builder.seed(seed)
    seeded, own_before = _global_random_state(), digest(generators)
    result = (evaluate or observable.evaluate)()
    random_states = RandomStates(after_setup, seeded, _global_random_state(), own_before, digest(generators))
    if torch.cuda.is_initialized():
        # For work on other streams.
        torch.cuda.synchronize()

    later, unfinished, _ = reachable.search({RESULT: result, **observable.variables()}, workload.is_users)
    # A Triton launch returns its kernel, which refers to the inputs. Those are not what the call computed.
    later = {
        path: one
        for path, one in later.items()
        if not (one.variable == RESULT and "." in path and id(one.value) in before)
    }
    previous = {path: before[id(one.value)] for path, one in earlier.items() if id(one.value) in before}
    unreadable = {id(one.value) for one in earlier.values()} - before.keys()
    made = (one for path, one in later.items() if path not in previous and id(one.value) not in unreadable)
    counts = _with_counts(made, _MOST_NEW_VALUES)
    for path in later.keys() & previous.keys():
        value, old = later[path].value, previous[path]
        is_alike = _size(value) == torch.Size(old.shape).numel()
        counts[id(value)] = (value, len(old.values) if is_alike else min(_size(value), _CHUNK_VALUES))
    after = _read(counts)

    named = observable.named
    used = {id(one.value) for one in later.values() if named is None or one.variable in {RESULT, *named}}
    outputs = {
        path: _output(
            path, one, earlier.get(path), previous.get(path), after[id(one.value)], used, observable
        )
        for path, one in later.items()
        if id(one.value) in after
    }
    return SavedCall(
        outputs,
        inputs={path: contents.checksum for path, contents in previous.items()},
        unread=[
            *(variable for variable in unfinished if named is None or variable in {RESULT, *named}),
            *(path for path in later if path not in outputs and path not in earlier),
        ],
        ending=observable.ending,
        has_result=isinstance(result, list | tuple | dict) or any(path.startswith(RESULT) for path in later),
        random_states=random_states,
    )


def _output(
    path: str,
    found: Found,
    earlier: Found | None,
    old: _Contents | None,
    new: _Contents,
    used: set[int],
    observable: Observable,
) -> Output:
    is_alike = old is not None and (old.shape, old.values.dtype) == (new.shape, new.values.dtype)
    is_changed = not (
        old
        and is_alike
        and old.checksum == new.checksum
        and torch.equal(_bits(old.values), _bits(new.values))
    )
    is_replaced = earlier is None or earlier.value is not found.value
    is_written = is_changed or is_replaced or (old is not None and old.version != new.version)
    values, before = new.values, old.values if old and is_alike and is_changed else None
    if not is_written:
        values = reduced(values, torch.Size(new.shape).numel(), _UNCHANGED_SAMPLE).clone()
    nans, infinities = _count_non_finite(found.value if is_written else values, values, before)
    return Output(
        variable=found.variable,
        identity=id(found.value),
        shape=new.shape,
        dtype=new.dtype,
        values=values,
        before=before,
        checksum=new.checksum,
        nans=nans,
        infinities=infinities,
        is_written=is_written,
        is_changed=is_changed,
        is_assigned=is_replaced and path == found.variable != RESULT,
        is_used=id(found.value) in used,
        is_intermediate=found.variable in observable.intermediates,
    )


def _count_non_finite(whole: Any, values: torch.Tensor, before: torch.Tensor | None) -> tuple[int, int]:
    if not (values.is_floating_point() or values.is_complex()):
        return 0, 0
    if before is not None and not before.isfinite().all():
        # What `torch.empty` held, and the call left alone, is not the call's doing.
        chunks = [values[values.isnan() != before.isnan()], values[values.isinf() & (values != before)]]
        return int(chunks[0].isnan().sum()), len(chunks[1])
    # A finite sum is a quick proof that every value is finite.
    suspects = [chunk for chunk in _chunks(as_tensor(whole)) if not chunk.sum().isfinite()]
    return sum(int(one.isnan().sum()) for one in suspects), sum(int(one.isinf().sum()) for one in suspects)


def _with_counts(found: Iterable[Found], most: int) -> dict[int, tuple[Any, int]]:
    """Returns each distinct object, and how many of its values to keep. Small ones are kept whole."""
    distinct = sorted({id(one.value): one.value for one in found}.values(), key=_size)
    counts = {}
    for position, value in enumerate(distinct):
        count = min(_size(value), max(most // (len(distinct) - position), 1))
        counts[id(value)], most = (value, count), most - count
    return counts


def _size(value: Any) -> int:
    if isinstance(value, torch.Tensor):
        return value.numel()
    if isinstance(value, list | tuple):
        return len(value) * _size(value[0])
    return int(getattr(value, "size", 1)) if hasattr(value, "ndim") else 1


def _read(counts: dict[int, tuple[Any, int]]) -> dict[int, _Contents]:
    contents, deadline = {}, time.monotonic() + _LONGEST_READ_SECONDS
    for key, (value, count) in counts.items():
        if time.monotonic() > deadline:
            raise TimeoutError(f"reading the call's variables took over {_LONGEST_READ_SECONDS} s")
        try:
            contents[key] = _contents(value, count)
        except UNREADABLE:
            continue
    return contents


def _contents(value: Any, count: int) -> _Contents:
    tensor, is_tensor = as_tensor(value), isinstance(value, torch.Tensor)
    size = tensor.numel()
    sample = tensor.take(sample_positions(size, count, tensor.device)) if count < size else tensor.reshape(-1)
    values = sample.to("cpu", copy=True).contiguous().as_subclass(torch.Tensor)
    dtype = tensor.dtype
    if is_tensor and value.is_floating_point():
        dtype = value.dtype
    elif dtype == torch.float64 and not hasattr(value, "dtype"):
        dtype = _precision_of_numbers(value)
    checksum = None
    if tensor.is_cuda or size <= _MOST_SUMMED_HOST_VALUES:
        checksum = sum(int(_bits(chunk).sum()) for chunk in _chunks(tensor))
    version = value._version if is_tensor and not value.is_inference() else 0
    # A single value is the same as a number, as a scalar tensor or as a tensor of one element.
    return _Contents(list(tensor.shape) if size != 1 else [], dtype, values, checksum, version)


def _precision_of_numbers(value: Any) -> torch.dtype:
    while isinstance(value, list | tuple):
        value = value[-1]
    return value.dtype if isinstance(value, torch.Tensor) and value.is_floating_point() else torch.float32


def as_tensor(value: Any) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        return _from_python(value)
    tensor: torch.Tensor = value.detach()
    if tensor.is_nested:
        return torch.cat([part.reshape(-1) for part in tensor.unbind()])
    if tensor.layout != torch.strided and tensor.numel() > _CHUNK_VALUES:
        # Too large to make dense, so only its stored values are compared.
        return (tensor.coalesce() if tensor.is_sparse else tensor).values()
    tensor = (tensor.dequantize() if tensor.is_quantized else tensor.to_dense()).resolve_conj().resolve_neg()
    # Few operators take float8.
    return tensor.half() if tensor.is_floating_point() and tensor.element_size() == 1 else tensor


def _from_python(value: Any) -> torch.Tensor:
    if hasattr(value, "__array_interface__"):
        is_shareable = getattr(value, "ndim", 0) and value.flags.writeable and min(value.strides) >= 0
        if not is_shareable and value.size > _CHUNK_VALUES:
            raise ValueError("too large to copy, as a dataset that is mapped from disk is")
        return torch.as_tensor(value if is_shareable else value.copy(), device="cpu")
    plain = _plain_numbers(value)
    tensor = torch.tensor(plain, device="cpu")
    # Python's floats would otherwise be rounded to 32 bits.
    return torch.tensor(plain, dtype=torch.float64, device="cpu") if tensor.is_floating_point() else tensor


def _plain_numbers(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain_numbers(item) for item in value]
    return value.item() if hasattr(value, "item") else value


def _chunks(tensor: torch.Tensor) -> list[torch.Tensor]:
    """Splits a tensor into views, so that reading it takes little extra memory."""
    if tensor.numel() <= _CHUNK_VALUES:
        return [tensor]
    longest = max(range(tensor.dim()), key=tensor.size)
    return list(tensor.tensor_split(min(tensor.numel() // _CHUNK_VALUES + 1, tensor.size(longest)), longest))


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    """Views values as integers, for which NaN equals itself and a sum does not depend on its order."""
    real = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return real.view(_INTEGERS[real.element_size()])


def _global_random_state() -> str:
    generators: list[Any] = [random, torch.default_generator]
    if torch.cuda.is_initialized():
        generators.append(torch.cuda.default_generators[torch.cuda.current_device()])
    if numpy := sys.modules.get("numpy"):
        generators.append(numpy.random)
    return digest(generators)


def digest(generators: list[Any]) -> str:
    """Hashes the states of Python's, torch's or NumPy's generators."""
    states = []
    for one in generators:
        if read := getattr(one, "getstate", None) or getattr(one, "get_state", None):
            states.append(read())
        else:
            states.append(one.bit_generator.state)
    return hashlib.sha256(json.dumps(states, default=lambda array: array.tolist()).encode()).hexdigest()
