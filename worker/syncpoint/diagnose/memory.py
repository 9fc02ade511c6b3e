"""Replays one call's allocations, to say what holds the GPU's memory at its peak."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from syncpoint.contract.memory import CATEGORIES, Category, LineMemory, MemoryStep, MemoryUse, ModuleMemory
from syncpoint.protocol.memory import HeldBlock, Holdings
from syncpoint.protocol.trace import Allocation, ProfiledCall, StackFrame

_MOST_LINES = 100
_MOST_MODULES = 300
_MOST_STEPS = 400
_STORES_GRADIENT = "torch::autograd::AccumulateGrad"


class Source(NamedTuple):
    """The line that made a block. Without one, `code` says when it was made."""

    file: str | None
    line: int | None
    code: str


_SETUP = Source(None, None, "The set-up")
_EARLIER = Source(None, None, "Earlier calls, or autograd's own thread")
_FURTHER = Source(None, None, "Further lines")


class Block(NamedTuple):
    bytes: int
    category: Category
    source: Source
    module: str | None


class MemoryReplay:
    def __init__(self, profiled: ProfiledCall, held: Holdings) -> None:
        self._events = events = list(_paired(profiled.allocations, held))
        gradients = _gradients(profiled)
        self._made = {one: _allocated(one, one in gradients) for one, _ in events if one.bytes > 0}
        freed = {block for _, block in events}
        # What the call leaves allocated, in the order in which it was made.
        self.left = [block for allocation, block in self._made.items() if allocation not in freed]
        self._held = _held_blocks(held, self.left)
        self._freed = [self._held[block] for block in freed if isinstance(block, HeldBlock)]

    def growth(self) -> Counter[Source]:
        """Returns the bytes that the call added, by line."""
        net = Counter[Source]()
        for sign, blocks in ((1, self.left), (-1, self._freed)):
            for block in blocks:
                net[block.source] += sign * block.bytes
        return +net

    def at_peak(self) -> MemoryUse:
        totals = list(itertools.accumulate((one.bytes for one, _ in self._events), initial=0))
        peak = totals.index(max(totals))
        shown = _extremes(totals) | {peak}
        alive: dict[HeldBlock | Allocation, Block] = dict(self._held.items())
        in_use, at_peak = _by_category(alive.values()), list(alive.values())
        steps, frame = [MemoryStep(event=0, categories=dict(in_use))], None
        for number, (event, freed) in enumerate(self._events, start=1):
            block = alive.pop(freed) if freed else alive.setdefault(event, self._made[event])
            in_use[block.category] = in_use.get(block.category, 0) + event.bytes
            frame = event.frame or frame
            if number == peak:
                at_peak = list(alive.values())
            if number in shown:
                file, line = (frame and frame.statement) or (None, None)
                steps.append(MemoryStep(event=number, categories=dict(in_use), file=file, line=line))
        return _use(at_peak).model_copy(update={"steps": steps})


def at_failure(held: Holdings) -> MemoryUse:
    """Takes all that the first call had made to be its activations."""
    first = [_held(block, held, "activations") for block in held.blocks if block.origin == "first_call"]
    return _use(list(_held_blocks(held, first, "activations").values()))


def _paired(
    allocations: Sequence[Allocation], held: Holdings
) -> Iterator[tuple[Allocation, HeldBlock | Allocation | None]]:
    """Yields each allocation, and each free with what it frees. A free of an unknown block is dropped."""
    alive: dict[int, HeldBlock | Allocation] = {block.address: block for block in held.blocks}
    for number, event in enumerate(allocations):
        if event.bytes > 0:
            alive[event.address or -number - 1] = event
            yield event, None
            continue
        address = event.address
        if address not in alive:
            alike = (
                at for at in reversed(alive) if alive[at].bytes == -event.bytes and (at < 0 or not address)
            )
            address = next(alike, 0)
        if freed := alive.pop(address, None):
            yield event._replace(bytes=-freed.bytes), freed


def _gradients(profiled: ProfiledCall) -> set[Allocation]:
    """Finds what is stored as a parameter's gradient, and the copies that are made for that."""
    stores = [one.operator for one in profiled.host_operators if one.operator.name == _STORES_GRADIENT]
    pending, latest, found = iter(profiled.allocations), dict[int, Allocation](), set[Allocation]()
    following = next(pending, None)
    for store in sorted(stores, key=lambda store: store.start):
        while following and following.time <= store.end:
            if following.bytes > 0:
                latest[following.address] = following
                found.update([following] if following.time >= store.start else ())
            following = next(pending, None)
        found.update(latest[tensor.address] for tensor in store.tensors if tensor.address in latest)
    return found


def _allocated(allocation: Allocation, is_gradient: bool) -> Block:
    frame = allocation.forward_frame or allocation.frame
    stack: Sequence[StackFrame] = frame.stack if frame else ()
    # A compiled function's own lines mean nothing, so it counts for the line that calls it.
    calling = list(itertools.takewhile(lambda one: one.file != "torch/_dynamo/eval_frame.py", stack))
    own = next((one for one in reversed(calling) if one.is_users and one.line), None)
    is_temporary = allocation.in_backward or any(one.file.startswith("torch/optim/") for one in stack)
    return Block(
        allocation.bytes,
        "gradients" if is_gradient else "temporaries" if is_temporary else "activations",
        Source(own.file, own.line, own.code) if own else _EARLIER,
        frame.modules[-1].name if frame and frame.modules else None,
    )


def _held_blocks(
    held: Holdings, later: Sequence[Block], of_calls: Category = "other"
) -> dict[HeldBlock, Block]:
    """A block with no stack is from an earlier call, so it is taken for one of its size that `later` has."""
    alike = defaultdict[tuple[int, bool], list[Block]](list)
    for block in later:
        alike[block.bytes, block.category == "gradients"].append(block)
    turns = {key: itertools.cycle(blocks) for key, blocks in alike.items()}
    described = {}
    for one in held.blocks:
        described[one] = block = _held(one, held, of_calls)
        if one.origin != "unknown" or one.role not in (None, "gradients"):
            continue
        # A plain tensor's gradient has no role.
        keys = [(one.bytes, True)] if one.role else [(one.bytes, False), (one.bytes, True)]
        if twin := next((next(turns[key]) for key in keys if key in turns), None):
            described[one] = twin._replace(module=block.module or twin.module)
    return described


def _held(block: HeldBlock, held: Holdings, of_calls: Category) -> Block:
    source = _SETUP if block.origin == "setup" else _EARLIER
    if block.line:
        source = Source(*block.line, held.code["{}:{}".format(*block.line)])
    return Block(
        block.bytes, block.role or ("other" if block.origin == "setup" else of_calls), source, block.module
    )


def _use(blocks: Collection[Block]) -> MemoryUse:
    by_source, by_module = defaultdict[Source, list[Block]](list), defaultdict[str, list[Block]](list)
    for block in blocks:
        by_source[block.source].append(block)
        parts = block.module.split(".") if block.module else []
        for depth in range(len(parts)):
            by_module[".".join(parts[: depth + 1])].append(block)
    ranked = sorted(by_source.items(), key=lambda item: -_total(item[1]))
    if further := [block for _, group in ranked[_MOST_LINES:] for block in group]:
        ranked[_MOST_LINES:] = [(_FURTHER, further)]
    # A module is never larger than the one that it is in, so the largest include their parents.
    sizes = {name: _total(group) for name, group in by_module.items()}
    names = sorted(sizes, key=lambda name: (-sizes[name], len(name)))[:_MOST_MODULES]
    order = {name: index for index, name in enumerate(names)}
    names.sort(key=lambda name: [order[one] for one in itertools.accumulate(name.split("."), "{}.{}".format)])
    return MemoryUse(
        peak=_total(blocks),
        categories=_by_category(blocks),
        lines=[
            LineMemory(
                **source._asdict(),
                bytes=_total(group),
                categories=_by_category(group),
                is_remainder=source == _FURTHER,
            )
            for source, group in ranked
        ],
        modules=[
            ModuleMemory(
                name=name, depth=name.count("."), bytes=sizes[name], categories=_by_category(by_module[name])
            )
            for name in names
        ],
    )


def _total(blocks: Iterable[Block]) -> int:
    return sum(block.bytes for block in blocks)


def _by_category(blocks: Iterable[Block]) -> dict[Category, int]:
    totals = Counter[Category]()
    for block in blocks:
        totals[block.category] += block.bytes
    return {category: totals[category] for category in CATEGORIES if totals[category]}


def _extremes(totals: Sequence[int]) -> set[int]:
    """Chooses the steps to draw: the highest and the lowest of each stretch, and the last."""
    width = -(-len(totals) // (_MOST_STEPS // 2 - 2))
    stretches = (range(start, min(start + width, len(totals))) for start in range(0, len(totals), width))
    chosen = {choose(one, key=totals.__getitem__) for one in stretches for choose in (min, max)}
    return chosen | {len(totals) - 1}
