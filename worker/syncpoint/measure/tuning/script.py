"""Edits and records a script as it runs, since its models and its calls cannot be had beforehand."""

from typing import Any

import torch
from torch.nn import Module
from torch.utils.hooks import RemovableHandle

from syncpoint.measure.compiler_guard import hide_from_compiler
from syncpoint.measure.script.running import RunningScript
from syncpoint.measure.script.step_log import Source
from syncpoint.measure.tuning import models
from syncpoint.measure.tuning.checker import Checker
from syncpoint.protocol.requests import Trial
from syncpoint.protocol.tuning import Model

# Of the calls of models in one step. An evaluation before the first step would add hundreds.
_MOST_OUTPUTS = 8


class ScriptTrial:
    """Its methods run on the script's thread."""

    def __init__(self, task: Trial, script: RunningScript, checker: Checker | None) -> None:
        hide_from_compiler(ScriptTrial)
        self._edits, self._script, self._checker = task.edits, script, checker
        self._by_optimizer = bool(task.check and task.check.by_optimizer)
        self._scope: dict[str, Any] = {"torch": torch}
        self.models: list[Model] = []
        self._modules: dict[str, Module] = {}
        self._hooks: list[RemovableHandle] = []
        self._outputs = 0
        models.run_lines(task.edits.settings, self._scope)

    def on_model(self, module: Module, line: tuple[str, int] | None) -> None:
        """Comes before the first outermost call of each module."""
        if not models.has_parameters(module):
            return
        named = (name for name, one in self._script.variables().items() if one is module)
        model = models.describe(next(named, ""), module, [one.name for one in self.models])
        model = model._replace(path=str(len(self.models)), line=line)
        self.models.append(model)
        # Again, since the script may have set the opposite meanwhile.
        models.run_lines(self._edits.settings, self._scope)
        for edited, code in self._edits.models:
            if (edited.path, edited.class_name) == (model.path, model.class_name):
                self._scope[edited.name] = module
                models.run_lines(code, self._scope)
        if self._checker and not self._checker.is_complete:
            self._modules[model.name] = module
            self._checker.start({model.name: module}, [module], self._script.workload)
            self._hooks.append(module.register_forward_hook(self._on_output))

    def on_end(self, source: Source) -> None:
        checker = self._checker
        if not checker or checker.is_complete:
            return
        if source.kind == "optimizer" if self._by_optimizer else source.kind == "model" and self._outputs:
            # Not its numbers, among which are its own timers.
            tensors = {
                name: one
                for name, one in self._script.variables().items()
                if type(one) is torch.Tensor and not (one.requires_grad and one.grad_fn is None)
            }
            checker.end_call(tensors | self._modules, self._script.workload)
            self._outputs = 0
            while checker.is_complete and self._hooks:
                self._hooks.pop().remove()

    def _on_output(self, module: Module, _: object, output: object) -> None:
        if torch.compiler.is_compiling() or not self._checker:
            return
        if self._outputs < _MOST_OUTPUTS and (torch.is_grad_enabled() or not self._by_optimizer):
            self._outputs += 1
            name = next(name for name, one in self._modules.items() if one is module)
            call = f", call {self._outputs}" if self._outputs > 1 else ""
            self._checker.add({f"{name}(…){call}": output}, self._script.workload)
