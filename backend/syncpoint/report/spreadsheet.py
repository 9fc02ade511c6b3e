"""Flattens results into rows, one per metric, and writes rows as CSV that is safe to open in Excel."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from syncpoint.contract.comparison import Comparison
from syncpoint.contract.metrics import METRICS
from syncpoint.contract.result import Result

_FIGURES = ("low", "high", "p90", "p99", "count")
RESULT_COLUMNS = (
    *("benchmark", "params", "device", "metric", "unit", "value", *_FIGURES),
    *("baseline", "ratio", "ratio_low", "ratio_high", "verdict", "error", "outputs_agree"),
    *("implementation", "rank"),
)
# A spreadsheet would run a cell that starts with one of these, or drop its apostrophe.
_ACTIVE_STARTS = ("=", "+", "-", "@", "'", "\t", "\r")
_CHUNK_CHARACTERS = 64_000


def job_rows(results: Iterable[Result]) -> Iterator[dict[str, Any]]:
    for result in results:
        yield from _ranked_rows(result) if result.ranking else result_rows(result, result.comparison)


def _ranked_rows(result: Result) -> Iterator[dict[str, Any]]:
    """The ranked timing's row has the ranking's own figures, so that they agree with the rank."""
    assert result.ranking
    for place, its in result.implementations:
        shared: dict[str, Any] = {
            "benchmark": result.benchmark,
            "params": result.params,
            "implementation": place.name,
        }
        shared |= {
            "rank": place.rank,
            "error": place.error,
            "outputs_agree": place.outputs and place.outputs.agree,
        }
        for row in result_rows(its, None):
            if place.time and row.get("metric") == result.ranking.metric:
                row |= (
                    place.time.model_dump() | {"ratio": place.ratio} | dict.fromkeys(("p90", "p99", "count"))
                )
            yield row | shared


def result_rows(result: Result, comparison: Comparison | None) -> Iterator[dict[str, Any]]:
    subject = result.model_dump(include={"benchmark", "params", "device"})
    if result.error:
        yield subject | {"error": result.error}
    for name, metric in result.metrics.items():
        row = subject | {"metric": name, "unit": METRICS[name].unit, "value": metric.median}
        row |= metric.model_dump(include=set(_FIGURES))
        if change := comparison and comparison.metrics.get(name):
            row |= {"baseline": change.baseline, "ratio": change.ratio, "verdict": change.verdict}
            row |= {"ratio_low": change.low, "ratio_high": change.high}
        if comparison and comparison.outputs:
            row["outputs_agree"] = comparison.outputs.agree
        yield row


def lines(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[bytes]:
    """Streams rows of JSON values as CSV. Excel needs the byte order mark to read it as UTF-8."""
    text = io.StringIO()
    text.write("\ufeff")
    # Where the list separator is a semicolon, an unquoted text could be split into a cell that runs.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    for row in rows:
        writer.writerow(_cell(row.get(column)) for column in columns)
        if text.tell() > _CHUNK_CHARACTERS:
            yield text.getvalue().encode(errors="replace")
            text.seek(0)
            text.truncate()
    yield text.getvalue().encode(errors="replace")


def _cell(value: Any) -> str | float:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = " ".join(value)
    elif isinstance(value, bool) or (isinstance(value, dict | list) and value):
        value = json.dumps(value, ensure_ascii=False)
    if isinstance(value, int | float):
        return value
    text = value or ""
    return f"'{text}" if text.startswith(_ACTIVE_STARTS) else text
