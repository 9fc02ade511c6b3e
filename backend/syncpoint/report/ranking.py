"""Describes a benchmark's rankings in plain text, and lays them out as one table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from syncpoint.contract.metrics import METRICS
from syncpoint.contract.ranking import Place, RankedTime, Ranking
from syncpoint.contract.result import Result
from syncpoint.report import comparison, grid, ratios, sentences
from syncpoint.report.grid import Cell
from syncpoint.report.units import interval_of, joined, plural, seconds

LEGEND = "= marks a tie: the 95% intervals overlap."


class Row(NamedTuple):
    place: Place
    result: Result
    rank: str
    # Empty if it failed.
    cells: list[Cell]
    outputs: str


class Table:
    """Each implementation of each result is a row."""

    def __init__(self, results: Sequence[Result]) -> None:
        rankings = [result.ranking for result in results if result.ranking]
        measured = {name for result in results for _, one in result.implementations for name in one.metrics}
        ranked_by = {ranking.metric for ranking in rankings if ranking.winners} or {"wall"}
        shown = {name for name in measured if METRICS[name].per or name in ("busy", "first_token", "memory")}
        self._timings = [name for name in ("wall", "busy") if name in shown | ranked_by | {"wall"}]
        self._others = [name for name in METRICS if name in shown and name not in self._timings]
        self.metrics = [*self._timings, *self._others]
        self.headings = [*self._timings, "vs fastest", *self._others]
        # Factors and percentages in one column would be hard to compare.
        self._as_factor = any(ratios.needs_a_factor(place.ratio) for one in rankings for place in one.places)

    def rows(self, result: Result) -> list[Row]:
        """Returns the fastest first, then those without a rank, and last those that failed."""
        assert result.ranking
        rows = [
            Row(place, its, rank(place), self._cells(result.ranking, place, its), _outputs(place))
            for place, its in result.implementations
        ]
        return sorted(rows, key=lambda row: (not row.place.rank, not row.cells, row.place.ratio or 0))

    def _cells(self, ranking: Ranking, place: Place, result: Result) -> list[Cell]:
        if not place.time:
            return []
        # The ranking's own time, so that it agrees with the rank beside it.
        ranked = Cell(seconds(place.time.value), margin(place.time))
        timings = [ranked if name == ranking.metric else grid.cell(result, name) for name in self._timings]
        return [*timings, Cell(self._behind(place)), *(grid.cell(result, name) for name in self._others)]

    def _behind(self, place: Place) -> str:
        if place.rank == 1 or not place.ratio:
            return "tied" if place.tied_with else "–"
        return ratios.change(place.ratio, "seconds", self._as_factor)


def margin(time: RankedTime) -> str:
    return interval_of(time.value, time.low, time.high)


def rank(place: Place) -> str:
    if place.rank:
        return f"{place.rank}{'=' if place.tied_with else ''}"
    return "–" if place.too_large else comparison.SYMBOLS["error" if place.error else "mismatch"]


def _outputs(place: Place) -> str:
    if not place.outputs:
        return "reference" if place.reference else ""
    if place.differs:
        return f"{comparison.SYMBOLS['mismatch']} differ"
    return "agree" if place.outputs.agree else "in part" if place.outputs.checked else "not compared"


def headline(results: Sequence[Result]) -> str:
    """Says which implementation to choose, over all of a benchmark's results."""
    rankings = [result.ranking for result in results if result.ranking]
    decided = [ranking for ranking in rankings if ranking.winners]
    if not decided:
        return "No implementation could be ranked."
    by = joined(sorted({ranking.metric for ranking in decided}), "or")
    said = [f"By {by}, {_of_one(decided[0]) if len(rankings) == 1 else _of_several(rankings)}."]
    for places in zip(*(ranking.places for ranking in rankings), strict=True):
        said += _reservations(places)
    return " ".join(said)


def _of_one(ranking: Ranking) -> str:
    first, *tied = ranking.winners
    if tied:
        return f"{joined([place.name for place in ranking.winners])} are tied for fastest"
    behind = [(place.ratio, place.name) for place in ranking.places if place.rank and place.ratio]
    if len(behind) == 1:
        return f"{first.name} is the only one that could be ranked"
    ratio, name = sorted(behind)[1]
    return f"{first.name} is fastest, and {name} is {ratios.in_words(ratio, ratios.needs_a_factor(ratio))}"


def _of_several(rankings: Sequence[Ranking]) -> str:
    wins: dict[str, list[bool]] = {}
    for ranking in rankings:
        for place in ranking.winners:
            wins.setdefault(place.name, []).append(bool(place.tied_with))
    clauses, whole = [], f" of {plural(len(rankings), 'combination')}"
    for name, ties in sorted(wins.items(), key=lambda found: (-len(found[1]), sum(found[1]))):
        parts = []
        for words, count in (("fastest", ties.count(False)), ("tied for fastest", ties.count(True))):
            if count:
                parts.append(f"{words} in {count:,}{whole}")
                whole = ""
        clauses.append(f"{name} is {joined(parts)}")
    return "; ".join(clauses)


def _reservations(places: Sequence[Place]) -> Iterator[str]:
    """Takes one implementation's place in each ranking."""
    name = places[0].name
    unchecked = [one.rank == 1 and bool(one.outputs and one.outputs.agree is None) for one in places]
    for counted, sentence in (
        (
            [one.differs and not one.rank for one in places],
            "The outputs of {} differ{}, so it is not ranked{}.",
        ),
        ([one.differs and bool(one.rank) for one in places], "The outputs of {} differ{}."),
        (unchecked, "The outputs of {} were not compared in full{}."),
        ([bool(one.error) and not one.too_large for one in places], "{} failed{}."),
        ([one.too_large for one in places], "{} ran out of memory{}."),
    ):
        if any(counted):
            where = ("", "") if all(counted) else (f" in {plural(sum(counted), 'combination')}", " there")
            yield sentence.format(name, *where)


def remarks(result: Result) -> list[tuple[str, bool]]:
    """Returns what there is to say about a result's ranking, each with whether it is a warning."""
    assert result.ranking
    said = []
    for place, its in result.implementations:
        doubts = [note.message for note in its.notes if note.kind not in sentences.ROUTINE_NOTES]
        said += [(f"{place.name}: {doubt}", True) for doubt in (*doubts, *sentences.slow_calls(its))]
        if place.error:
            said.append((f"{place.name}: {place.error}", not place.too_large))
        elif place.outputs:
            against = f", with {place.reference} as the baseline" if place.reference else ""
            # Without its figure, an agreement is the same sentence for every combination, and is said once.
            message = re.sub(r"^(The outputs agree) to within [\d.]+%", r"\1", place.outputs.message)
            said.append((f"{place.name}{against}: {message}", not place.outputs.agree))
    return said + [(warning, True) for warning in result.ranking.warnings]


def grouped_remarks(results: Mapping[int, Result], warnings: bool) -> list[tuple[str, list[str]]]:
    """Returns either the warnings or the other remarks, each once, under their combinations."""
    return grid.grouped(
        results, lambda result: [text for text, warns in remarks(result) if warns == warnings]
    )


def method(results: Sequence[Result]) -> str:
    rankings = [result.ranking for result in results if result.ranking]
    count = sum(ranking.method == "turns" for ranking in rankings)
    if not count:
        return "Each implementation was measured alone."
    where = "" if count == len(rankings) else f" in {plural(count, 'combination')} with close times"
    return f"The ranked time is from interleaved runs{where}. Every other figure was measured alone."
