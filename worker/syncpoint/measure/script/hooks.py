"""Wraps torch's optimizers, DataLoaders, models and backward pass, so that they report to a `StepLog`.

torch's own global hooks will not do. An optimizer's run within its profiler range, which a session that
starts or ends there cuts in two. A module's slow down every layer, and change what torch.compile compiles.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.nn import Module
from torch.optim import Optimizer
from torch.utils.data import dataloader

from syncpoint.measure.compiler_guard import hide_from_compiler, hide_wrapper_from_compiler
from syncpoint.measure.script.step_log import Source, StepLog
from syncpoint.measure.timers.input_wait import settings_of

_Function = Callable[..., Any]
# Called in place of a module's own call when it is set.
_CALL_SLOT = "_compiled_call_impl"


def _call_module(module: Module, /, *args: Any, **kwargs: Any) -> Any:
    return module._call_impl(*args, **kwargs)


class Hooks:
    def __init__(
        self,
        log: StepLog,
        users_line: Callable[[], tuple[str, int] | None],
        on_optimizer: Callable[[], None],
        on_model: Callable[[Module], None],
    ) -> None:
        """`on_optimizer` comes with each class's first optimizer, and `on_model` before a first call."""
        self._log, self._users_line, self._on_optimizer = log, users_line, on_optimizer
        self._on_model = on_model
        self._optimizers = weakref.WeakKeyDictionary[Optimizer, Source]()
        # By their class and line, for a script that makes a new one again and again.
        self._replaceable: dict[tuple[str, object], tuple[weakref.ref[Optimizer], Source]] = {}
        # An evaluation is told from training by whether gradients are on.
        self._models = weakref.WeakKeyDictionary[Module, dict[bool, Source]]()
        # By the dataset's id, which a loader and its iterators share.
        self._loaders: dict[int, Source] = {}
        self._backward = Source(None, "backward")
        hide_wrapper_from_compiler(_call_module)
        self._call_module = self._reporting(_call_module, self._enter_model)

    def install(self) -> None:
        hide_from_compiler(Hooks, StepLog)
        add_range, compile_module = Optimizer.profile_hook_step, Module.compile

        def hook_step(step: _Function) -> _Function:
            self._on_optimizer()
            return self._reporting(self._with_closure(add_range(step)), self._enter_optimizer)

        @functools.wraps(compile_module)
        def compile_and_watch(module: Module, *args: Any, **kwargs: Any) -> None:
            compile_module(module, *args, **kwargs)
            self._watch_compiled(module)

        loader, iterator = dataloader.DataLoader, dataloader._BaseDataLoaderIter
        for owner, name, replacement in (
            (Optimizer, "profile_hook_step", staticmethod(hook_step)),
            (loader, "__iter__", self._reporting(loader.__iter__, self._enter_epoch, counts=False)),
            (iterator, "__next__", self._reporting(iterator.__next__, self._enter_fetch)),
            (Module, _CALL_SLOT, self._call_module),
            (Module, "compile", compile_and_watch),
            (
                torch.autograd,
                "_engine_run_backward",
                self._reporting(vars(torch.autograd)["_engine_run_backward"], self._enter_backward),
            ),
        ):
            setattr(owner, name, replacement)

    def keep_to_known_models(self) -> None:
        """From here on, only the classes of the modules that were called as outermost ones pay for a hook.

        A hook on the module itself would go with some modules' copies, and call the original from there.
        """
        if vars(Module)[_CALL_SLOT] and (classes := {type(module) for module in self._models}):
            setattr(Module, _CALL_SLOT, None)
            for kind in classes:
                setattr(kind, _CALL_SLOT, self._call_module)

    def watch_all_models(self) -> None:
        if not vars(Module)[_CALL_SLOT]:
            setattr(Module, _CALL_SLOT, self._call_module)

    def _watch_compiled(self, module: Module) -> None:
        """Module.compile() has put a function in the slot, which is tied to this one module already."""
        enter = functools.partial(self._enter_model, module)
        vars(module)[_CALL_SLOT] = self._reporting(vars(module)[_CALL_SLOT], lambda *_: enter())

    def _reporting(
        self, function: _Function, enter: Callable[..., None], is_closure: bool = False, counts: bool = True
    ) -> _Function:
        """`enter` is given the first argument. Without `counts`, a return is no step, batch or pass."""
        log = self._log

        def reporting(*args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling() or not log.follows(is_closure):
                return function(*args, **kwargs)
            enter(*args[:1])
            try:
                result = function(*args, **kwargs)
            except BaseException as error:
                if isinstance(error, StopIteration) and log.open[-1].phase == "data":
                    log.count_as_restart()
                log.leave(has_ended=False)
                raise
            log.leave(has_ended=counts)
            return result

        hide_wrapper_from_compiler(reporting)
        return reporting if is_closure else functools.update_wrapper(reporting, function)

    def _with_closure(self, step: _Function) -> _Function:
        """Lightning and L-BFGS run the forward and backward passes within the optimizer's step."""

        @functools.wraps(step)
        def stepping(*args: Any, **kwargs: Any) -> Any:
            if not is_dynamo_compiling():
                if callable(closure := kwargs.get("closure")):
                    kwargs["closure"] = self._reporting(closure, self._enter_closure, is_closure=True)
                elif len(args) == 2 and callable(args[1]):
                    args = (args[0], self._reporting(args[1], self._enter_closure, is_closure=True))
            return step(*args, **kwargs)

        hide_wrapper_from_compiler(stepping)
        return stepping

    def _enter_optimizer(self, optimizer: Optimizer) -> None:
        if not (source := self._optimizers.get(optimizer)):
            key = (type(optimizer).__name__, self._users_line())
            earlier, source = self._replaceable.get(key, (None, None))
            if not source or (earlier and earlier() is not None):
                source = Source("optimizer", key[0])
            self._optimizers[optimizer], self._replaceable[key] = source, (weakref.ref(optimizer), source)
        self._locate(source)
        self._log.enter("optimizer", source)

    def _enter_closure(self, *_: object) -> None:
        self._log.enter("other", None)

    def _enter_backward(self, *_: object) -> None:
        self._log.enter("backward", self._backward)

    def _enter_model(self, module: Any) -> None:
        sources = self._models.setdefault(module, {})
        if not (source := sources.get(torch.is_grad_enabled())):
            if not sources:
                self._on_model(module)
            source = sources[torch.is_grad_enabled()] = Source("model", _name_of(module))
        self._locate(source)
        self._log.enter("forward", source)

    def _enter_epoch(self, loader: Any) -> None:
        self._log.enter("restart", self._loader(loader.dataset))

    def _enter_fetch(self, iterator: Any) -> None:
        source = self._loader(iterator._dataset)
        is_first = not iterator._num_yielded
        if is_first or not source.loader:
            source.loader = settings_of(iterator)
            source.prefetched = iterator._num_workers * getattr(iterator, "_prefetch_factor", 0)
        # An epoch's first batch is often fetched on a line of its own.
        if not (is_first and source.line):
            self._locate(source)
        # Nothing can have been prepared for it, so it waits for the workers to start.
        self._log.enter("restart" if is_first and iterator._num_workers else "data", source)

    def _loader(self, dataset: object) -> Source:
        if not (source := self._loaders.get(id(dataset))):
            source = self._loaders[id(dataset)] = Source("loader", type(dataset).__name__)
        return source

    def _locate(self, source: Source) -> None:
        if not (self._log.chosen and source.line):
            source.line = self._users_line()


def _name_of(module: Module) -> str:
    if isinstance(module, torch.jit.ScriptModule):
        return str(module.original_name)
    return type(vars(module).get("_modules", {}).get("_orig_mod", module)).__name__
