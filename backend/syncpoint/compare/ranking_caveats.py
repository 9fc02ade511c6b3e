"""Says where a ranking means less than it seems to."""

from collections.abc import Iterator, Mapping

from syncpoint.compare.ranking import Contest, places
from syncpoint.contract.benchmark import BenchmarkSpec
from syncpoint.contract.gate import Thresholds
from syncpoint.contract.ranking import Ranking
from syncpoint.contract.result import Result
from syncpoint.report.units import joined


def of(ranking: Ranking, results: Mapping[str, Result], benchmark: BenchmarkSpec) -> Iterator[str]:
    """Takes each implementation's own result, by its name."""
    ranked = {place.name: results[place.name] for place in ranking.places if place.rank}
    if ranked and ranking.metric != benchmark.rank_by:
        yield f"They are ranked by {ranking.metric}, since {benchmark.rank_by} was not measured for all."
    if len({(one.items.name, one.items.count) for one in ranked.values() if one.items}) > 1:
        yield "Their calls handle different items, so the shortest call may not have the best throughput."
    if leaders := _other_leaders(ranking, ranked):
        yield (
            f"By busy, which leaves out Python and launching, {leaders} would come first."
            if ranking.metric == "wall"
            else f"By wall, which includes Python and launching, {leaders} would come first."
        )
    for reference in dict.fromkeys(place.reference for place in ranking.places if place.differs):
        group = [place for place in ranking.places if place.reference == reference]
        # NaN against a number needs no third opinion.
        doubted = [
            place for place in group if place.differs and not (place.outputs and place.outputs.non_finite)
        ]
        if 2 * len(doubted) >= len(group):
            yield f"No majority agrees with {reference}, so its outputs may be the wrong ones."
    if benchmark.thresholds != Thresholds() or benchmark.allow_stalls:
        yield "A ranking gates no timing, memory or stall. For that, give one baseline and not a list."


def _other_leaders(ranking: Ranking, ranked: Mapping[str, Result]) -> str | None:
    """Names those that lead by the other timing, if every winner is surely behind there."""
    if not ranked or not all(
        "busy" in one.metrics and one.metrics["busy"].low > 0 for one in ranked.values()
    ):
        return None
    other = places(Contest(ranked, "busy" if ranking.metric == "wall" else "wall").times())
    if any(other[winner.name].rank == 1 for winner in ranking.winners):
        return None
    return joined([name for name, place in other.items() if place.rank == 1], "or")
