"""Samples the outputs, gradients and weights after each call, and measures how far two recordings differ."""

import contextlib
import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch

from syncpoint.measure.outputs import capture
from syncpoint.measure.outputs.saved import RESULT, sample_positions
from syncpoint.protocol.tuning import Check, Difference, Role

# Values that are kept of one tensor. A model has hundreds of weights, and a call few outputs.
_OUTPUT_VALUES, _WEIGHT_VALUES = 2**16, 2**11
# Outputs are measured against their spread, so that a large offset excuses no error. That needs this many
# values, which differ by more than this share of their size.
_FEWEST_FOR_A_SPREAD, _LEAST_SPREAD = 16, 1e-6
_MOST_COPIED_VALUES = 2**27

_positions = functools.lru_cache(1_000)(sample_positions)


class Sampled(NamedTuple):
    role: Role
    shape: list[int]
    # As float64, or int64, and on the host.
    values: torch.Tensor
    # The same positions before the first call, if the tensor was there.
    initial: torch.Tensor | None
    # How many of all its values are NaN or infinite.
    non_finite: int
    # Where the values are from, if the calls write to only a small part of the tensor.
    positions: torch.Tensor | None


Call = dict[str, Sampled]


class Recording:
    def __init__(self, reference_file: str | None) -> None:
        """With a reference, it records the paths which that has, in the roles that they have there."""
        self.calls: list[Call] = []
        self._reference = _load(reference_file) if reference_file else None
        self._current: Call = {}
        self._initial: dict[str, tuple[object, torch.Tensor]] = {}
        self._buffers = set[int]()
        # The reference's whole copies of tensors that are too large for a sample to show every write.
        self._copies: dict[str, torch.Tensor] = {}

    def note_initial(self, found: Mapping[str, object], modules: Iterable[torch.nn.Module]) -> None:
        self._buffers.update(id(one) for module in modules for one in torch.nn.Module.buffers(module))
        wanted = self._reference[-1] if self._reference else _shortest_paths(found)
        for path in wanted.keys() & found.keys():
            role = self._reference[-1][path].role if self._reference else self._role(path, found[path])
            with contextlib.suppress(*capture.UNREADABLE):
                tensor = capture.as_tensor(found[path])
                self._initial[path] = (found[path], _sample(tensor, role))
                room = _MOST_COPIED_VALUES - sum(one.numel() for one in self._copies.values())
                if not self._reference and role == "outputs" and _OUTPUT_VALUES < tensor.numel() <= room:
                    self._copies[path] = tensor.clone()

    def add(self, found: Mapping[str, object]) -> None:
        wanted = self._reference[len(self.calls)] if self._reference else None
        for path in wanted.keys() & found.keys() if wanted is not None else _shortest_paths(found):
            value, role = found[path], wanted[path].role if wanted else self._role(path, found[path])
            first, initial = self._initial.get(path, (None, None))
            with contextlib.suppress(*capture.UNREADABLE):
                tensor = capture.as_tensor(value)
                positions = wanted[path].positions if wanted else self._written(path, first is value, tensor)
                values = _sample(tensor, role, positions)
                if positions is not None:
                    initial = _sample(self._copies[path], role, positions) if path in self._copies else None
                elif first is not value or initial is None or initial.shape != values.shape:
                    initial = None
                is_checked_whole = role == "outputs" and first is not value
                non_finite = int((~(tensor if is_checked_whole else values).isfinite()).sum())
                self._current[path] = Sampled(
                    role, list(tensor.shape), values, initial, non_finite, positions
                )

    def end_call(self) -> None:
        self.calls.append(self._current)
        self._current = {}

    def release(self) -> None:
        """Frees what it holds on the device, since the process may go on to have its memory measured."""
        self._initial.clear()
        self._copies.clear()
        _positions.cache_clear()

    def save(self, file: str) -> None:
        torch.save([{path: tuple(one) for path, one in call.items()} for call in self.calls], file)

    def differences(self, check: Check) -> list[Difference]:
        assert self._reference
        return [
            difference
            for number, (old, new) in enumerate(zip(self._reference, self.calls, strict=True))
            for path in old
            for difference in _compare(number, path, old[path], new.get(path), check)
        ]

    def _written(self, path: str, is_the_same: bool, tensor: torch.Tensor) -> torch.Tensor | None:
        copy = self._copies.get(path)
        if copy is None or not is_the_same or copy.shape != tensor.shape:
            return None
        is_changed = (copy != tensor) & ~tensor.isnan()
        return (
            is_changed.reshape(-1).nonzero()[:, 0].cpu() if 0 < is_changed.sum() <= _OUTPUT_VALUES else None
        )

    def _role(self, path: str, value: Any) -> Role:
        if path.endswith(".grad"):
            return "gradients"
        if isinstance(value, torch.Tensor) and value.grad_fn is None and value.requires_grad:
            return "weights"
        return "buffers" if id(value) in self._buffers else "outputs"


def _load(file: str) -> list[Call]:
    # The restricted loader is far slower, and the file comes from a process of the same code and user.
    calls = torch.load(file, weights_only=False)
    return [{path: Sampled(*one) for path, one in call.items()} for call in calls]


def _shortest_paths(found: Mapping[str, object]) -> dict[str, object]:
    """Keeps one path to each tensor. A variable's is preferred, since a rewritten snippet may have none."""
    paths: dict[object, str] = {}
    for path in sorted(found, key=lambda path: (path.startswith(RESULT), len(path))):
        paths.setdefault(id(found[path]) if hasattr(found[path], "shape") else path, path)
    return {path: found[path] for path in paths.values()}


def _sample(tensor: torch.Tensor, role: Role, positions: torch.Tensor | None = None) -> torch.Tensor:
    count, size = _OUTPUT_VALUES if role == "outputs" else _WEIGHT_VALUES, tensor.numel()
    # A position beyond the tensor would be a fatal error on a GPU.
    if positions is not None and positions[-1] < size:
        values = tensor.take(positions.to(tensor.device))
    else:
        values = tensor.take(_positions(size, count, tensor.device)) if count < size else tensor.reshape(-1)
    values = values.to("cpu", copy=True).as_subclass(torch.Tensor)
    if values.is_complex():
        values = torch.view_as_real(values).reshape(-1)
    return values.double() if values.is_floating_point() else values.long()


def _compare(call: int, path: str, old: Sampled, new: Sampled | None, check: Check) -> Iterator[Difference]:
    found = functools.partial(Difference, call, old.role, path)
    if old.initial is not None and _are_equal(old.values, old.initial):
        # An input. It says nothing about the results, unless the new code writes to it.
        if new and new.initial is not None and not _are_equal(new.values, new.initial):
            # Unless it is a weight whose gradient is zero but for rounding.
            yield found(*_distance(old, new)) if old.role == "weights" else found(0, 0, "written")
    elif not new:
        yield found(0, 0, "missing")
    elif new.shape != old.shape or new.values.dtype != old.values.dtype:
        yield found(0, 0, "shape")
    elif new.non_finite > old.non_finite:
        yield found(0, 0, "non_finite")
    elif not old.values.is_floating_point():
        # A near tie can move an index by any amount, so only the share of wrong values counts.
        wrong = int((old.values != new.values).sum())
        yield found(wrong, len(old.values), None, wrong)
    elif old.values.isfinite().any():
        yield found(*_distance(old, new), None, _count_beyond(old, new, check))


def _distance(old: Sampled, new: Sampled) -> tuple[float, float]:
    """Returns the norms of the difference and of its yardstick, scaled from the sample to the tensor."""
    finite = old.values.isfinite()
    expected, actual = old.values, new.values
    if old.role == "weights" and old.initial is not None and new.initial is not None:
        # A learning rate of 1e-5 would vanish beside the weights themselves.
        expected, actual = expected - old.initial, actual - new.initial
    expected, actual = expected[finite], actual[finite]
    size = _norm(expected)
    if old.role == "outputs":
        spread = _norm(expected - expected.mean())
        if len(expected) >= _FEWEST_FOR_A_SPREAD and spread > _LEAST_SPREAD * size:
            size = spread
        if old.initial is not None:
            size = min(size, _norm(expected - old.initial[finite]))
    scale = math.sqrt(math.prod(old.shape) / len(old.values))
    return _norm(actual - expected) * scale, size * scale


def _count_beyond(old: Sampled, new: Sampled, check: Check) -> int:
    if check.rtol is None and check.atol is None:
        return 0
    typical = float(old.values[old.values.isfinite()].abs().median())
    atol = (check.rtol or 0) * typical if check.atol is None else check.atol
    return int((~torch.isclose(new.values, old.values, check.rtol or 0, atol, equal_nan=True)).sum())


def _are_equal(first: torch.Tensor, second: torch.Tensor) -> bool:
    return bool(((first == second) | (first.isnan() & second.isnan())).all())


def _norm(values: torch.Tensor) -> float:
    """What `torch.empty` held can overflow, and JSON has no infinity."""
    return float(torch.linalg.vector_norm(values).nan_to_num(1e150, 1e150).clamp(max=1e150))
