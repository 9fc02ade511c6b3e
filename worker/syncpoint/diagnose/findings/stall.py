"""Reports each line where the host waits for the GPU, with its cost and its fix."""

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import frames
from syncpoint.diagnose.analysis import Analysis
from syncpoint.diagnose.findings import Context, located
from syncpoint.diagnose.stalls.cost import HARMLESS_SHARE, StallSite
from syncpoint.diagnose.stalls.detect import Stall
from syncpoint.protocol.trace import LAUNCH_QUEUE_DEPTH, StackFrame
from syncpoint.report.causes import ACTIONS
from syncpoint.report.units import how_often, line_or_call, lines_label, seconds, share

# A line whose work took a smaller share of the wait is not named.
_NAMED_SHARE = 0.05
_MOST_NAMED_LINES = 3
_SHORTEST_IDLE_SECONDS = 1e-6
# A line only looks slow if its wait is this many times its own work.
_LOOKS_SLOW_RATIO = 10


def detect(context: Context) -> list[Finding]:
    if not (analysis := context.analysis):
        return []
    found = []
    for site in analysis.sites:
        if not _is_autotuning(site.example, analysis):
            found.append(finding := _finding(site, analysis))
            if cause := _underlying_cause(site.example, context):
                finding.fix, finding.risk = cause.fix, cause.risk
    return found


def _underlying_cause(stall: Stall, context: Context) -> Finding | None:
    """Returns the finding that explains a wait which the user did not write."""
    if stall.cause == "allocator":
        return context.found("allocator_retries")
    is_check = stall.cause == "read_back" and stall.match and stall.match.in_backward
    return context.found("anomaly_detection") if is_check else None


def _is_autotuning(stall: Stall, analysis: Analysis) -> bool:
    """`autotune` reports these. A search differs from call to call, so its stalls may have no match."""
    return stall.statement in analysis.searches and (
        not stall.match or frames.is_autotuning(stall.operators, stall.full_frame)
    )


def _finding(site: StallSite, analysis: Analysis) -> Finding:
    stall = site.example
    frame, operator = stall.frame, None
    if not stall.hits_any_launch:
        frame = stall.full_frame or stall.frame
        operator = frames.operator_label(stall.operators, bool(stall.match and stall.match.in_backward))
    action = f"{line_or_call(stall.blamed)} {ACTIONS[stall.cause]}"
    if stall.cause == "queue_full":
        launches = sum(line.launches for line in analysis.lines.values())
        action += (
            f". The queue has room for about {LAUNCH_QUEUE_DEPTH:,} operations, and the "
            f"{analysis.times.unit} launches {launches:,} faster than the GPU runs them, so the later "
            "ones block"
        )
    else:
        often = how_often(site.count, analysis.times.unit, len(analysis.profile.isolated))
        action += f" {often}{_where(stall, frame, operator)}"
    return Finding(
        kind="stall",
        message=f"{action}. {_waiting(site, analysis)} {_cost(site, analysis)}",
        **located(stall.blamed),
        stack=frames.shown_stack(frame),
        frame=frames.shown_library_frame(frame),
        operator=operator,
        count=int(site.count) if site.count.is_integer() else site.count,
        saving=site.saving,
        fix=site.fix.advice if site.fix else None,
        risk=site.fix.risk if site.fix else None,
        cause=stall.cause,
        wait=site.wait,
        waited_for=site.waited_for,
        idle=site.idle,
        harmless=site.harmless,
    )


def _where(stall: Stall, frame: StackFrame | None, operator: str | None) -> str:
    said = f", in {operator}" if operator else ""
    origin = stall.match.forward_frame.statement if stall.match and stall.match.forward_frame else None
    if origin not in (None, stall.statement):
        said += f" for the gradient of {origin}"
    path = [f"line {frame.helper[1]} of the set-up"] if frame and frame.helper else []
    if library := frames.library_frame(frame):
        path.append(f"{library.file}:{library.line}")
    return f"{said} ({', then '.join(path)})" if path else said


def _waiting(site: StallSite, analysis: Analysis) -> str:
    notable = [waited.where for waited in site.waited_for if waited.seconds > site.wait * _NAMED_SHARE]
    own = site.example.statement
    said = f"The host waits {seconds(site.wait)} a {analysis.times.unit}" + (
        " on average" if site.count < 1 else ""
    )
    if sum(waited.seconds for waited in site.waited_for) < site.wait / 2:
        return f"{said}, with little or no work queued."
    if notable in ([], [own]):
        return f"{said}, for this line's own work." if notable else f"{said}."
    said += f", for the work of {lines_label(notable[:_MOST_NAMED_LINES])}"
    cost = analysis.lines.get(own) if own else None
    if cost and site.count >= 1 and site.wait > _LOOKS_SLOW_RATIO * cost.gpu:
        launched = f"only {seconds(cost.gpu)} of work" if cost.gpu else "no work"
        return f"{said}. So the line only looks slow: it launches {launched} itself."
    return f"{said}."


def _cost(site: StallSite, analysis: Analysis) -> str:
    period, is_queue = analysis.times.period, site.example.cause == "queue_full"
    idle = seconds(site.idle) if site.idle >= _SHORTEST_IDLE_SECONDS else "under 1 µs"
    cost = f"{idle} a {analysis.times.unit} ({share(site.idle / period)})"
    if site.harmless and is_queue:
        return "The stall is harmless: with so much queued, the GPU is rarely idle."
    if site.harmless and analysis.bottleneck.limit in ("launching", "host"):
        return f"The stall is harmless while the host is the bottleneck: removing it saves only {cost}."
    if site.harmless:
        return f"The stall is harmless: in a back-to-back loop it leaves the GPU idle for only {cost}."
    if is_queue:
        return (
            "Once the queue has drained, the host cannot launch the remaining work fast enough, and the GPU "
            f"idles for {cost}."
        )
    if site.pageable_copying > HARMLESS_SHARE * period:
        return (
            f"The copy itself takes {seconds(site.pageable_copying)}, of which pinned memory would "
            "save a part."
        )
    said = f"In a back-to-back loop it leaves the GPU idle for {cost}"
    if site.idle_if_alone > max(2 * site.idle, HARMLESS_SHARE * period):
        return f"{said}, but for about {seconds(site.idle_if_alone)} once the other stalls are gone."
    if site.saving < HARMLESS_SHARE * period:
        return f"{said}: little, but with the other stalls it adds up."
    if len(analysis.sites) > 1 and site.idle > 2 * site.wait:
        return f"{said}. To save that, the stalls before it must be removed too."
    return f"{said}."
