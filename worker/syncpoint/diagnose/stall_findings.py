"""Puts a priced stall into words."""

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import frames
from syncpoint.diagnose.observation import Place
from syncpoint.diagnose.stalls import HARMLESS_SHARE, Pace, Site
from syncpoint.diagnose.waits import Wait
from syncpoint.report.causes import DEEDS
from syncpoint.report.units import how_often, lines_label, seconds, share

# Of a wait: a line whose work took less of it is not named.
_NAMED_SHARE = 0.05
_MOST_NAMED_LINES = 3


def finding(site: Site, pace: Pace, host_bound: bool, has_company: bool) -> Finding:
    wait = site.example
    place = wait.place if wait.is_of_any_launch else wait.full_place or wait.place
    frame = frames.library_frame(place)
    operator = (
        None
        if wait.is_of_any_launch
        else frames.operator_label(wait.operators, bool(wait.twin and wait.twin.in_backward))
    )
    subject = f"Line {wait.statement}" if wait.statement else "The call"
    often = "" if wait.cause == "queue_full" and site.count == 1 else f", {how_often(site.count)}"
    return Finding(
        kind="stall",
        message=f"{subject} {DEEDS[wait.cause]}{often}{_where(wait, place, frame, operator)}. "
        f"{_waiting(site)} {_price_in_words(site, pace, host_bound, has_company)}",
        line=wait.statement,
        stack=[frame.frame() for frame in frames.telling_stack(place)],
        frame=frame.frame() if frame else None,
        operator=operator,
        count=int(site.count) if site.count.is_integer() else site.count,
        saving=site.saving,
        fix=site.fix and site.fix.advice,
        risk=site.fix and site.fix.risk,
        cause=wait.cause,
        wait=site.wait,
        waited_for=site.waited_for,
        idle=site.idle,
        harmless=site.harmless,
    )


def _where(wait: Wait, place: Place | None, frame: Place | None, operator: str | None) -> str:
    parts = [f"in {operator}"] if operator else []
    if frame:
        parts.append(f"at {frame.file}:{frame.line}")
    if place and place.helper:
        parts.append(f"{'under' if frame else 'at'} line {place.helper[1]} of the set-up")
    if (
        wait.twin
        and wait.twin.forward
        and (origin := wait.twin.forward.statement) not in (None, wait.statement)
    ):
        parts.append(f"for the gradient of line {origin}")
    return f": {' '.join(parts)}" if parts else ""


def _waiting(site: Site) -> str:
    notable = [waited.line for waited in site.waited_for if waited.seconds > site.wait * _NAMED_SHARE]
    own = site.example.statement
    said = f"The host waits {seconds(site.wait)} a call" + (" on average" if site.count < 1 else "")
    if sum(waited.seconds for waited in site.waited_for) < site.wait / 2:
        return f"{said}, with little or no work queued."
    if notable == [own]:
        return f"{said}, for this line's own work."
    return f"{said}, for the work of {lines_label(notable[:_MOST_NAMED_LINES])}." if notable else f"{said}."


def _price_in_words(site: Site, pace: Pace, host_bound: bool, has_company: bool) -> str:
    cost = f"{seconds(site.idle)} a call ({share(site.idle / pace.period)})"
    if site.harmless and site.example.cause == "queue_full":
        return "That is harmless: the GPU has a thousand operations queued, and never runs dry."
    if site.harmless and host_bound:
        return f"That is harmless while the host sets the pace: removing it saves only {cost}."
    if site.harmless:
        return f"That is harmless: in a steady loop it leaves the GPU idle for only {cost}."
    said = f"In a steady loop it leaves the GPU idle for {cost}"
    if site.pageable_copying > HARMLESS_SHARE * pace.period:
        return f"{said}, and the copy takes {seconds(site.pageable_copying)}, as pageable memory is slow."
    if site.idle_if_alone > max(2 * site.idle, HARMLESS_SHARE * pace.period):
        return f"{said}, but for about {seconds(site.idle_if_alone)} once the other stalls are gone."
    if has_company and site.idle > 2 * site.wait:
        return f"{said}. To win that back, the stalls before it must go too."
    return f"{said}."
