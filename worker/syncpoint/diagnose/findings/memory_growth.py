"""Reports GPU memory that grows with every call."""

import itertools
import re
from collections.abc import Sequence

from syncpoint.contract.diagnosis import Finding
from syncpoint.contract.memory import MemoryUse
from syncpoint.diagnose.analysis import Analysis
from syncpoint.diagnose.findings import Context, located
from syncpoint.protocol.memory import AllocatorReading
from syncpoint.protocol.observations import Observations
from syncpoint.protocol.trace import Line
from syncpoint.report.units import quantity, source_line
from syncpoint.snippets.pasted import SETUP_NAME

# Keeping a few scalars from each call, such as a detached loss, takes 512 bytes each and is good practice.
_SMALLEST_RATE = 4096
# Growth that slows by more than this is a cache that is filling up.
_STEADY_SHARE = 0.5
_FEWEST_CALLS = 3
_KEEP_LESS = "Keep only what is needed, such as a number or a copy on the CPU. Or limit how many are kept."
_DETACH = "Keep loss.detach() or loss.item(), not the tensor itself. Run inference under torch.no_grad()."
_RISK = "No gradient can flow through what is kept."


def detect(context: Context) -> list[Finding]:
    if not (rate := _rate(context.observed.allocator or [])):
        return []
    analysis, line = context.analysis, None
    message = (
        f"{_growing(rate, context.observed)}, and will run out. "
        f"`memory` depends on how many {context.unit}s were timed."
    )
    if analysis and analysis.memory and (grown := analysis.memory.growth().most_common(1)):
        [(source, _)] = grown
        if source.file and source.line:
            message += f" Most of it is allocated on {source_line(source.file, source.line)}."
            line = _statement(analysis, source.file, source.line)
    holder, keeps_graph = _holder(context.observed)
    if holder:
        line = (analysis and _line_naming(holder, analysis)) or line
        kept = "each call's autograd graph, with its activations" if keeps_graph else "it"
        message += f" `{holder}` keeps {kept}{f', on {line}' if line else ''}."
    fix = _DETACH if keeps_graph else _KEEP_LESS
    return [Finding(kind="memory_growth", message=message, **located(line), fix=fix, risk=_RISK)]


def at_failure(observed: Observations, held: MemoryUse) -> list[Finding]:
    """For a benchmark that ran out of memory after several calls."""
    readings = observed.allocator or []
    if len(readings) < 2 or readings[-1].calls < _FEWEST_CALLS:
        return []
    rate = (readings[-1].allocated - readings[0].allocated) / readings[-1].calls
    # Memory that stayed level for some calls ran out for another reason, such as a larger input.
    if (
        min([rate, *_rates(readings[:-1])]) < _SMALLEST_RATE
        or readings[-1].allocated < 2 * readings[0].allocated
    ):
        return []
    message, line = f"{_growing(rate, observed)}, and ran out after {readings[-1].calls:,} calls.", None
    if (largest := held.lines[0]).file and largest.line and largest.file != SETUP_NAME:
        line = largest.where
        message += f" Most of it is allocated on {line}."
    return [Finding(kind="memory_growth", message=message, **located(line), fix=_KEEP_LESS, risk=_RISK)]


def _growing(rate: float, observed: Observations) -> str:
    return f"GPU memory grows by {quantity(rate, 'bytes')} with every {'step' if observed.script else 'call'}"


def _rates(readings: Sequence[AllocatorReading]) -> list[float]:
    return [
        (later.allocated - earlier.allocated) / (later.calls - earlier.calls)
        for earlier, later in itertools.pairwise(readings)
        if later.calls > earlier.calls
    ]


def _rate(readings: Sequence[AllocatorReading]) -> float | None:
    """Returns the bytes a call, if memory grew through the warm-up and through each timing."""
    rates = _rates(readings)
    if len(rates) < 2 or min(rates) < _SMALLEST_RATE or rates[-1] < rates[-2] * _STEADY_SHARE:
        return None
    return (readings[-1].allocated - readings[1].allocated) / (readings[-1].calls - readings[1].calls)


def _holder(observed: Observations) -> tuple[str | None, bool]:
    """Returns the path of what has grown since the first call, and whether it keeps autograd graphs."""
    first, last = observed.kept_at_first, observed.kept_at_last
    if not (first and last):
        return None, False
    before = {tensor.path: tensor for tensor in first.tensors}
    for tensor in sorted(last.tensors, key=lambda one: (-one.graph_nodes, len(one.path))):
        if tensor.path in before and tensor.graph_nodes > _FEWEST_CALLS * before[tensor.path].graph_nodes:
            return tensor.path, True
    grown = {path: count - first.counts.get(path, 1) for path, count in last.counts.items()}
    if path := max(
        (one for one in grown if grown[one] >= _FEWEST_CALLS),
        key=lambda one: (grown[one], -len(one)),
        default=None,
    ):
        return path, path in last.with_graphs
    return None, False


def _line_naming(path: str, analysis: Analysis) -> Line | None:
    """Returns the last line to run that has the holder's own name, as `history` is of `self.history[0]`."""
    name = re.sub(r"\[.*?\]", "", path).rpartition(".")[2]
    frames = (event.frame for event in reversed(analysis.typical.line_events))
    naming = (one for one in frames if one and re.search(rf"\b{re.escape(name)}\b", one.code))
    return next((frame.statement for frame in naming), None)


def _statement(analysis: Analysis, file: str, line: int) -> Line | None:
    frames = analysis.profile.frames
    return next((frame.statement for frame in frames if (frame.file, frame.line) == (file, line)), None)
