"""Lists the allocations that are alive on the GPU, with the line that made each and what it is for."""

import contextlib
import functools
import gc
import linecache
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Literal

import torch

from syncpoint.measure.profile.module_names import name_modules
from syncpoint.measure.workloads.base import UsersLine
from syncpoint.protocol.memory import HeldBlock, Holdings, OptimizerFacts, Role

_MOST_LINE_CHARACTERS = 200
# Code may catch a failed allocation in every call, and listing the blocks would then be timed.
_MOST_LATER_FAILURES = 2

# An observer cannot be detached, so a process has just one, which tells these.
_observers: list[Callable[[], None]] = []


class AllocationStacks:
    """Has the allocator keep each block's Python stack. That takes microseconds, so it ends before timing."""

    def __init__(self, first_call: Callable[..., object]) -> None:
        """A block is from the first call if the function `first_call` is in its stack."""
        self._first_call = (first_call.__code__.co_filename, first_call.__code__.co_name)
        # The cudaMallocAsync allocator keeps no records.
        self.is_supported = torch.cuda.get_allocator_backend() == "native"
        self.at_last_failure: list[Any] | None = None
        self._failures_left = math.inf
        # In a caller's process: the addresses and sizes of its blocks, and whether it keeps stacks itself.
        self._older: set[tuple[int, int]] = set()
        self._is_recorded_anyway = False

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        _attach_observer()
        _observers.append(self._on_out_of_memory)
        if torch.cuda.memory_allocated():
            self._older = {(block["address"], block["size"]) for block in live_blocks()}
        # Its settings cannot be read, and so could not be put back.
        self._is_recorded_anyway = vars(torch._C)["_cuda_isHistoryEnabled"]()
        try:
            if not self._is_recorded_anyway:
                torch.cuda.memory._record_memory_history("state", context="state", stacks="python")
            yield
        finally:
            if not self._is_recorded_anyway:
                torch.cuda.memory._record_memory_history(None)
            self._failures_left = _MOST_LATER_FAILURES

    def stop_observing(self) -> None:
        with contextlib.suppress(ValueError):
            _observers.remove(self._on_out_of_memory)

    def _on_out_of_memory(self) -> None:
        # By the time that the exception is caught, the operator and autograd have freed what they held.
        self.at_last_failure, self._failures_left = None, self._failures_left - 1
        if self._failures_left >= 0:
            # An error here would take the place of the OutOfMemoryError.
            with contextlib.suppress(Exception):
                self.at_last_failure = live_blocks()

    def describe(
        self, blocks: list[Any], variables: Mapping[str, object], users_line: UsersLine, ours: Collection[int]
    ) -> Holdings:
        """Leaves out Syncpoint's own buffers, which are at the addresses in `ours`."""
        with torch._C.DisableTorchFunction():
            owners, held = Owners(variables), Holdings([], [], {})
        for block in (one for one in blocks if one["address"] not in ours):
            address, frames, line = block["address"], block.get("frames", ()), None
            for frame in frames:
                if line := users_line(frame["filename"], frame["line"]):
                    text = linecache.getline(frame["filename"], frame["line"]).strip()
                    held.code[f"{line[0]}:{line[1]}"] = text[:_MOST_LINE_CHARACTERS]
                    break
            held.blocks.append(
                HeldBlock(
                    address,
                    block["size"],
                    self._origin(block),
                    line,
                    address in owners.tensors,
                    owners.roles.get(address),
                    owners.modules.get(address),
                )
            )
        held.optimizers.extend(owners.optimizers)
        return held

    def _origin(self, block: Any) -> Literal["setup", "first_call", "unknown"]:
        if (block["address"], block["size"]) in self._older:
            return "setup"
        frames = block.get("frames", ())
        if any((frame["filename"], frame["name"]) == self._first_call for frame in frames):
            return "first_call"
        return "setup" if frames and not self._is_recorded_anyway else "unknown"


@functools.cache
def _attach_observer() -> None:
    def tell_all(*_: object) -> None:
        for observer in _observers:
            observer()

    vars(torch._C)["_cuda_attach_out_of_memory_observer"](tell_all)


def live_blocks() -> list[Any]:
    return [block for one in _segments() for block in one["blocks"] if block["state"] == "active_allocated"]


def spare_graph_bytes() -> int:
    """Returns what CUDA graphs keep for their temporaries, which does not count as allocated."""
    pools = (one for one in _segments() if any(one.get("segment_pool_id", ())))
    return sum(one["total_size"] - one["allocated_size"] for one in pools)


def _segments() -> list[Any]:
    device = torch.cuda.current_device()
    with _without_importing_the_compiler():
        return [one for one in torch.cuda.memory._snapshot()["segments"] if one["device"] == device]


@contextlib.contextmanager
def _without_importing_the_compiler() -> Iterator[None]:
    """To name a stack's frames torch looks up `torch._inductor`, and that lookup imports it for seconds."""
    is_absent = vars(torch).setdefault("_inductor", None) is None
    try:
        yield
    finally:
        if is_absent:
            del vars(torch)["_inductor"]


class Owners:
    """Finds every tensor, module and optimizer through the garbage collector, so none needs a name."""

    def __init__(self, variables: Mapping[str, object]) -> None:
        every = _instances((torch.Tensor, torch.nn.Module, torch.optim.Optimizer), variables)
        # By a storage's address.
        self.roles: dict[int, Role] = {}
        self.modules: dict[int, str] = {}
        self.tensors = {address_of(tensor) for tensor in every[torch.Tensor]}
        # One whose constructor failed has no tables.
        modules = [module for module in every[torch.nn.Module] if "_modules" in vars(module)]
        modules = list({id(one): one for root in modules for one in torch.nn.Module.modules(root)}.values())
        for module, named in zip(modules, name_modules(modules, variables), strict=True):
            # Not through parameters(), which a module may override.
            parameters, buffers = (
                [one for one in table.values() if one is not None]
                for table in (module._parameters, module._buffers)
            )
            for tensor in (*parameters, *buffers):
                self.modules.setdefault(address_of(tensor), named.name)
            for parameter in parameters:
                self._add_parameter(parameter)
        for tensor in every[torch.Tensor]:
            if type(tensor) is torch.nn.Parameter:
                self._add_parameter(tensor)
        optimizers = every[torch.optim.Optimizer]
        self.optimizers = [self._add_optimizer(one) for one in optimizers if "param_groups" in vars(one)]

    def _add_parameter(self, parameter: torch.Tensor) -> None:
        self.roles[address_of(parameter)] = "parameters"
        if parameter.is_leaf and parameter.grad is not None:
            self._add(parameter.grad, "gradients", parameter)

    def _add_optimizer(self, optimizer: Any) -> OptimizerFacts:
        parameter_bytes = state_bytes = 0
        for parameter in (one for group in optimizer.param_groups for one in group["params"]):
            self._add_parameter(parameter)
            parameter_bytes += parameter.numel() * parameter.element_size() * parameter.requires_grad
            for state in optimizer.state.get(parameter, {}).values():
                if isinstance(state, torch.Tensor):
                    self._add(state, "optimizer_state", parameter)
                    state_bytes += state.numel() * state.element_size()
        return OptimizerFacts(type(optimizer).__name__, parameter_bytes, state_bytes)

    def _add(self, tensor: torch.Tensor, role: Role, parameter: torch.Tensor) -> None:
        self.roles[address_of(tensor)] = role
        if module := self.modules.get(address_of(parameter)):
            self.modules[address_of(tensor)] = module


def _instances(kinds: tuple[type, ...], variables: Mapping[str, object]) -> dict[type, list[Any]]:
    """Keeps no other object, since a cycle through them would keep the last call's outputs alive."""
    # Not `[*gc.get_objects()]`, which would be among its own items.
    objects = gc.get_objects()
    # A set-up that calls gc.freeze() hides its objects, so the variables' own are added.
    objects += variables.values()
    types = {own for own in set(map(type, objects)) if issubclass(own, kinds)}
    found = {id(one): one for one in objects if type(one) in types}
    return {kind: [one for one in found.values() if issubclass(type(one), kind)] for kind in kinds}


def address_of(tensor: torch.Tensor) -> int:
    """Returns its storage's address, or 0 if it has none of its own, as when it is sparse, fake or lazy."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return 0
    try:
        return tensor.data_ptr() - int(tensor.storage_offset()) * tensor.element_size()
    except RuntimeError:
        return 0
