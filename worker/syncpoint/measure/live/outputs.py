"""Compares two live callables' outputs, as far as that is sound when both run in one process.

A worker gives each call a fresh set-up. Here a call finds whatever the last one left, so:

- Calls that change nothing get the whole check, but for the reruns that would write to the caller's tensors.
- Calls that change only what is their own are compared once, since a rerun would start from other values.
- If they change something that both refer to, one could pass by leaving the other's values in place. Only
  what they return is compared then, and only if the baseline returns the same again.
"""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import torch

from syncpoint.measure.live.errors import raised_within
from syncpoint.measure.live.random_state import RandomState
from syncpoint.measure.outputs import closeness, reachable, summary
from syncpoint.measure.outputs.capture import capture
from syncpoint.measure.outputs.saved import RESULT, SavedCall
from syncpoint.measure.profile.holdings import address_of
from syncpoint.measure.tasks import check_outputs
from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol.messages import OutputsChecked
from syncpoint.protocol.requests import CheckOutputs, Variation

# The blocks of each size that are overwritten, and the most bytes to spend on that.
_SPOILED_BLOCKS, _MOST_SPOILED_BYTES = 4, 2**28
_ROUNDING = "Whether rounding explains it was not tested, since that would change your tensors."
_OWN_COPIES = "To have everything checked, give each side its own copy."


class _Call(NamedTuple):
    saved: SavedCall
    # It is kept, so that the other side cannot be given its memory with the right values still in it.
    returned: object

    @property
    def written(self) -> list[str]:
        outputs = self.saved.outputs
        return [path for path, one in outputs.items() if one.is_written and one.variable != RESULT]

    @property
    def result_checksums(self) -> dict[str, int | None]:
        return {path: one.checksum for path, one in self.saved.outputs.items() if one.variable == RESULT}


def check(baseline: Workload, candidate: Workload, rtol: float | None, atol: float | None) -> OutputsChecked:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stack.callback((random := RandomState()).restore)
        stack.callback(setattr, closeness, "has_gpu", closeness.has_gpu)
        closeness.has_gpu = torch.cuda.is_initialized
        try:
            return _Check(baseline, candidate, CheckOutputs({}, rtol, atol), Path(folder), random).run()
        except Exception as error:
            if raised_within(error, baseline, candidate):
                raise
            return _not_compared(f"{type(error).__name__}: {error}".rstrip(".") + ".")


class _Check:
    def __init__(
        self, baseline: Workload, candidate: Workload, task: CheckOutputs, folder: Path, random: RandomState
    ) -> None:
        self._sides = {"baseline": baseline, "candidate": candidate}
        self._task, self._folder, self._random = task, folder, random

    def run(self) -> OutputsChecked:
        old = self._call(Variation("baseline"))
        _spoil_free_memory(self._found("baseline", {RESULT: old.returned}).values())
        new = self._call(Variation("candidate"))
        if self._returned_memory("baseline", old) & self._returned_memory("candidate", new):
            return _not_compared(f"both sides return the same memory. {_OWN_COPIES}")
        if shared := self._shared_writes(old, new):
            return self._results_only(old, new, shared)
        if not (old.written or new.written):
            return self._judge(old.saved, new.saved, may_rerun=True)
        found = self._judge(old.saved, new.saved, may_rerun=False)
        if found.agree is False and set(old.saved.inputs.values()) != set(new.saved.inputs.values()):
            changed = summary.listed(dict.fromkeys([*old.written, *new.written]))
            return _not_compared(f"the calls change {changed}, and did not start from the same values.")
        return found

    def _call(self, variation: Variation) -> _Call:
        workload, returned = self._sides[variation.side], list[object]()

        def evaluate() -> object:
            if variation.reseeds_call:
                self._random.vary()
            returned.append(workload.call())
            return returned[0]

        self._random.restore()
        return _Call(capture(workload, None, evaluate), returned[0])

    def _found(self, side: str, variables: Mapping[str, object]) -> dict[str, object]:
        found = reachable.search(variables, self._sides[side].is_users).by_path
        return {path: one.value for path, one in found.items()}

    def _returned_memory(self, side: str, call: _Call) -> set[int]:
        # Python shares small numbers, and nothing can write into one.
        values = self._found(side, {RESULT: call.returned}).values()
        return {_memory_of(one) for one in values if hasattr(one, "ndim")}

    def _shared_writes(self, old: _Call, new: _Call) -> list[str]:
        """Lists what a side writes, and the other side can reach too."""
        reached = [self._found(side, one.observable.variables()) for side, one in self._sides.items()]
        shared: list[str] = []
        for call, own, others in zip((old, new), reached, reversed(reached), strict=True):
            theirs = set(map(_memory_of, others.values()))
            shared += [path for path in call.written if path in own and _memory_of(own[path]) in theirs]
        return list(dict.fromkeys(shared))

    def _results_only(self, old: _Call, new: _Call, shared: list[str]) -> OutputsChecked:
        reason = f"both sides refer to {summary.listed(shared)}, which a call changes. {_OWN_COPIES}"
        checksums = old.result_checksums
        if (
            not checksums
            or None in checksums.values()
            or checksums != self._call(Variation()).result_checksums
        ):
            return _not_compared(reason)
        found = self._judge(_only_result(old.saved), _only_result(new.saved), may_rerun=False)
        if found.agree:
            message = f"Outputs were compared only in part. What the calls return agrees, but {reason}"
            return OutputsChecked(message=message, checked=found.checked, incomplete=True)
        return dataclasses.replace(found, message=f"{found.message} Nothing else was compared: {reason}")

    def _judge(self, old: SavedCall, new: SavedCall, may_rerun: bool) -> OutputsChecked:
        files: dict[str, str | None] = {"baseline": self._save(old, "baseline")}
        files["candidate"], wanted_a_nudge = self._save(new, "candidate"), False
        while (found := check_outputs.run(dataclasses.replace(self._task, files=files))).reruns:
            for name, how in found.reruns.items():
                wanted_a_nudge |= bool(how.nudge)
                # Filling empty tensors takes deterministic mode, in which compiled code is compiled again.
                is_safe = may_rerun and not (how.nudge or how.fills_empty_tensors)
                files[name] = self._save(self._call(how).saved, name) if is_safe else None
        if found.agree is False and wanted_a_nudge:
            return dataclasses.replace(found, message=f"{found.message} {_ROUNDING}")
        return found

    def _save(self, call: SavedCall, name: str) -> str:
        call.save(file := self._folder / f"{name}.pt")
        return str(file)


def _only_result(call: SavedCall) -> SavedCall:
    outputs = {path: one for path, one in call.outputs.items() if one.variable == RESULT}
    return dataclasses.replace(call, outputs=outputs, inputs={})


def _memory_of(value: object) -> int:
    """Is equal for two views of one tensor or array."""
    if isinstance(value, torch.Tensor):
        return address_of(value) or id(value)
    while (base := getattr(value, "base", None)) is not None:
        if isinstance(value := base, torch.Tensor):
            return _memory_of(value)
    return id(value)


def _spoil_free_memory(results: Iterable[object]) -> None:
    """Overwrites freed blocks of the results' sizes, which may hold the right values from an earlier call.

    A kernel that writes only part of a `torch.empty` would otherwise seem to agree.
    """
    blocks, bytes_left = [], _MOST_SPOILED_BYTES
    for tensor in (one for one in results if isinstance(one, torch.Tensor) and address_of(one)):
        size = tensor.untyped_storage().nbytes()
        for _ in range(_SPOILED_BLOCKS):
            if bytes_left > 0:
                with contextlib.suppress(torch.OutOfMemoryError):
                    blocks.append(torch.full((size,), 0x5A, dtype=torch.uint8, device=tensor.device))
            bytes_left -= size


def _not_compared(reason: str) -> OutputsChecked:
    return OutputsChecked(message=f"Outputs were not compared: {reason}", incomplete=True)
