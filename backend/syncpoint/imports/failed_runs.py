"""Removes what failed runs leave in a file: figures such as NaN, and zeros in place of times."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from syncpoint.imports.context import ImportContext
from syncpoint.imports.errors import quoted
from syncpoint.imports.metric_resolver import MetricResolver
from syncpoint.imports.records import Figure, Record
from syncpoint.imports.units import is_speed

# A run that worked cannot have zero for these metrics, though it may for a part such as `compile_latency`.
NEVER_ZERO = re.compile(r"(^|_)(wall|latency|throughput|speedup)$")
ZEROS_NOTE = "Skipped as failed, since its times are zero"
_MOST_LAYOUTS_KEPT = 10_000


def skip_failures(records: list[Record], resolver: MetricResolver, context: ImportContext) -> None:
    # The times and rates that are other than zero somewhere in the file.
    nonzero, sound = set(), set[Hashable]()
    for record in records:
        # Most records have no zero and no NaN, and such a record says nothing that the first like it did not.
        if all(record.values) and not math.isnan(sum(record.values)):
            if (layout := (record.benchmark, record.kinds)) in sound:
                continue
            if len(sound) < _MOST_LAYOUTS_KEPT:
                sound.add(layout)
        for figure in (figures := record.figures()):
            if math.isnan(figure.value):
                cell = f" ({figure.names[0]} {quoted(figure.written)})" if figure.written else ""
                context.note("Skipped figures that are not numbers", record.location + cell)
                # An answer for a figure that failed this time is no mistake.
                context.units.use(*record.names_for(figure))
                context.directions.use(*record.names_for(figure))
            elif (metric := _speed_metric(figure, record, resolver)) and figure.value:
                nonzero.add(metric)
        if any(map(math.isnan, record.values)):
            record.keep([figure for figure in figures if not math.isnan(figure.value)])
    for run in _runs_with_zeros(records):
        _skip_zeros(run, nonzero, resolver, context)
    records[:] = [record for record in records if record.values]


def _speed_metric(figure: Figure, record: Record, resolver: MetricResolver) -> str | None:
    """Returns the figure's metric, if that is a time or a rate."""
    metric, unit, _ = resolver.of(figure, record)
    return metric if is_speed(unit or "") or NEVER_ZERO.search(metric) else None


def _runs_with_zeros(records: Sequence[Record]) -> Iterable[list[Record]]:
    """Groups records into runs. In a long table a run is several rows, until a metric repeats."""
    runs, repeats = defaultdict(list), Counter[Hashable]()
    has_zeros = {record.benchmark for record in records if 0 in record.values}
    for record in records:
        if record.benchmark in has_zeros and not record.exported:
            case = (record.benchmark, repr(record.params), record.device, record.commit, record.run_time)
            repeats[key := (case, *(kind.metric for kind in record.kinds))] += 1
            runs[case, repeats[key]].append(record)
    return [run for run in runs.values() if any(0 in record.values for record in run)]


def _skip_zeros(
    run: list[Record], nonzero: set[str], resolver: MetricResolver, context: ImportContext
) -> None:
    figures = [(record, figure) for record in run for figure in record.figures()]
    speeds = {
        metric: each.value for record, each in figures if (metric := _speed_metric(each, record, resolver))
    }
    if all(speeds.values()):
        return
    has_failed = _has_failed(speeds, [figure.value for _, figure in figures], nonzero)
    if has_failed and not any(speeds.values()):
        for record in run:
            context.note(ZEROS_NOTE, record.location)
            record.keep([])
        return
    for record, figure in figures:
        metric = None if figure.value else _speed_metric(figure, record, resolver)
        location = f"{record.location} ({(*figure.names, metric)[0]})"
        if metric and has_failed:
            context.note("Skipped the zeros of a run that seems to have failed", location)
            record.keep([other for other in record.figures() if other != figure])
        elif metric in nonzero:
            context.note("Kept zeros as measured, since the run's main figure is not zero", location)


def _has_failed(speeds: dict[str, float], values: list[float], nonzero: set[str]) -> bool:
    """Decides by the run's main time or rate, since one phase, such as a wait, may well take no time."""
    main = max(speeds, key=lambda name: (bool(NEVER_ZERO.fullmatch(name)), bool(NEVER_ZERO.search(name))))
    if speeds[main]:
        return False
    if main in nonzero or NEVER_ZERO.fullmatch(main):
        return True
    # It is zero throughout the file, so only the figures beside it can tell.
    is_all_zero = not any(speeds.values() if NEVER_ZERO.search(main) else values)
    return is_all_zero and (len(values) > 1 or not nonzero)
