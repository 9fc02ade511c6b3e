"""Records the first calls of a trial. The reference's are surveyed too."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

import torch
from torch.nn import Module
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook

from syncpoint.measure.outputs import reachable, rounding
from syncpoint.measure.outputs.closeness import EPSILONS
from syncpoint.measure.outputs.saved import RESULT
from syncpoint.measure.tuning import host_state, models
from syncpoint.measure.tuning.constructors import Constructors
from syncpoint.measure.tuning.randomness import Derandomizer
from syncpoint.measure.tuning.recording import Recording
from syncpoint.measure.tuning.survey import Surveyor
from syncpoint.measure.workloads import builder
from syncpoint.measure.workloads.base import Workload
from syncpoint.measure.workloads.snippet import assigned_before_use
from syncpoint.protocol.messages import Checked
from syncpoint.protocol.requests import Snippet, Trial
from syncpoint.protocol.tuning import CHECKED_CALLS, Model
from syncpoint.snippets import pasted

# The first call makes an optimizer's state, and may compile.
_SURVEYED_CALL = 1


class Checker:
    """Is made before the user's code runs."""

    def __init__(self, task: Trial, constructors: Constructors, device: torch.device) -> None:
        assert task.check
        self._task, self._check, self._constructors, self._device = task, task.check, constructors, device
        self._derandomizer = Derandomizer()
        self._derandomizer.install(will_compile="torch.compile" in repr(task))
        self._recording = Recording(None if task.check.is_reference else task.check.file)
        self._surveyor = Surveyor(device)
        self._watching = contextlib.ExitStack()
        self._optimizers: list[Optimizer] = []
        self._hook = register_optimizer_step_post_hook(self._after_step)

    @property
    def is_complete(self) -> bool:
        return len(self._recording.calls) >= CHECKED_CALLS

    def run_calls(self, workload: Workload) -> Checked:
        """For anything but a script, whose calls come by themselves."""
        variables, survey = workload.observable.variables, self._surveyor.survey
        roots = models.find(variables(), workload.is_users)
        self.start(variables(), list(roots.values()), workload)
        state: host_state.Snapshot | None = None
        given = _tensors_by_path(variables(), workload) if self._check.is_reference else {}
        for number in range(CHECKED_CALLS):
            builder.seed((self._task.benchmark.seed + number) % 2**32)
            drawn = self._check.is_reference and host_state.random_state(self._device)
            result = workload.observable.evaluate()
            if self._check.is_reference and number:
                earlier, state = state, host_state.Snapshot(workload, result, self._device)
                survey.host_state += state.changed_since(earlier) if earlier else []
                if drawn != host_state.random_state(self._device):
                    survey.host_state.append(host_state.RANDOM_NUMBERS)
            self.end_call({RESULT: result, **variables()}, workload)
            del result
        survey.host_state = list(dict.fromkeys(survey.host_state))
        self._note_replaced(given, _tensors_by_path(variables(), workload))
        return self.finish(self._called_models(roots, workload), workload)

    def start(self, variables: Mapping[str, object], modules: list[Module], workload: Workload) -> None:
        """Takes what is there before it is first used."""
        found = _search(variables, workload)
        if self._check.nudge:
            rounding.nudge(found.values(), EPSILONS[self._check.nudge], seed=1)
        self._recording.note_initial(found, modules)

    def add(self, variables: Mapping[str, object], workload: Workload) -> None:
        # An optimizer's state shows in the weights, and differs in form if it is fused.
        states = {
            id(value) for one in self._optimizers for state in one.state.values() for value in state.values()
        }
        self._recording.add(
            {path: one for path, one in _search(variables, workload).items() if id(one) not in states}
        )

    def end_call(self, variables: Mapping[str, object], workload: Workload) -> None:
        self._watching.close()
        if self._device.type == "cuda":
            # For work on other streams.
            torch.cuda.synchronize()
        self.add(variables, workload)
        self._recording.end_call()
        if self._check.is_reference and len(self._recording.calls) == _SURVEYED_CALL:
            self._watching.enter_context(self._surveyor.watching(workload.is_users))
        if self.is_complete:
            self._hook.remove()
            self._recording.release()

    def finish(self, found: list[Model], workload: Workload) -> Checked:
        if not self._check.is_reference:
            return Checked(self._recording.differences(self._check))
        self._recording.save(self._check.file)
        survey, describe = self._surveyor.survey, self._constructors.describe
        survey.models, survey.optimizers = found, describe(map(id, self._optimizers), workload)
        survey.loaders = describe(self._surveyor.samplers, workload)
        survey.is_random |= self._derandomizer.has_changed_anything or bool(self._surveyor.samplers)
        return Checked([], survey)

    def _note_replaced(self, given: Mapping[str, object], now: Mapping[str, object]) -> None:
        code, survey = self._task.benchmark.code, self._surveyor.survey
        stmt = pasted.parse(code.stmt, pasted.STMT_NAME)[0].body if isinstance(code, Snippet) else []
        assigned = assigned_before_use(stmt)
        replaced = [path for path in given if now.get(path) is not given[path]]
        survey.overwritten = sorted(assigned.intersection(replaced))
        survey.replaced = [path for path in replaced if re.split(r"\W", path)[0] not in assigned]

    def _called_models(self, roots: Mapping[str, Module], workload: Workload) -> list[Model]:
        scope = workload.variables if isinstance(self._task.benchmark.code, Snippet) else None
        found: list[Model] = []
        for root, whole in roots.items():
            for path, module in models.called_parts(root, whole, self._surveyor.modules):
                model = models.describe(path, module, [one.name for one in found], scope)
                found += [model] if scope is None or model.name == path else []
        return found

    def _after_step(self, optimizer: Optimizer, *_: Any) -> None:
        """The gradients may be gone when the call ends. Only the first call is sure to run this Python."""
        if torch.compiler.is_compiling():
            return
        if not any(one is optimizer for one in self._optimizers):
            self._optimizers.append(optimizer)
        if not self._recording.calls:
            name = f"{type(optimizer).__name__} {self._optimizers.index(optimizer) + 1}"
            parameters = enumerate(one for group in optimizer.param_groups for one in group["params"])
            self._recording.add(
                {f"{name}, parameter {at}.grad": one.grad for at, one in parameters if one.grad is not None}
            )


def _search(variables: Mapping[str, object], workload: Workload) -> dict[str, object]:
    found = reachable.search(variables, workload.is_users, with_floats=True).by_path
    return {path: one.value for path, one in found.items()}


def _tensors_by_path(variables: Mapping[str, object], workload: Workload) -> dict[str, object]:
    found = _search(variables, workload).items()
    return {path: one for path, one in found if isinstance(one, torch.Tensor) and not path.endswith(".grad")}
