"""Decides from rounds of fresh processes whether a winner is really faster than all that it must beat."""

from collections.abc import Mapping, Sequence

from syncpoint.compare import ratios
from syncpoint.compare.judgement import decide
from syncpoint.tuning.search import UNCHANGED, Combination

# An offer must be faster by this much, as must a lower precision than the same one.
LEAST_OFFERED_GAIN = 0.05
# It takes the first number of rounds, or the second if the ratios are below this, or up to the third.
USUAL_ROUNDS, _FEWEST_ROUNDS, _MOST_ROUNDS, _CLEAR_RATIO = 3, 2, 6, 0.75
_NO_GAIN = "Fresh processes did not confirm a clear gain{}."


class Confirmation:
    def __init__(self, changes: Combination, rival: Combination, floor: float) -> None:
        """It must beat the unchanged code and the `rival`. `floor` is the least noise of a round's ratio."""
        self.changes, self._floor = changes, floor
        self._pairs = {one: list[ratios.Paired]() for one in (UNCHANGED, rival)}

    @property
    def sides(self) -> list[Combination]:
        return [*self._pairs, self.changes]

    def add_round(self, times: Mapping[Combination, Sequence[float]]) -> None:
        for other, pairs in self._pairs.items():
            pairs.append(ratios.paired(times[other], times[self.changes]))

    def ratio(self, other: Combination = UNCHANGED) -> ratios.Ratio:
        return ratios.of_pairs(self._pairs[other], self._floor)

    @property
    def has_enough(self) -> bool:
        is_clear = all(self.ratio(other).high < _CLEAR_RATIO for other in self._pairs)
        return len(self._pairs[UNCHANGED]) >= (_FEWEST_ROUNDS if is_clear else USUAL_ROUNDS)

    @property
    def is_settled(self) -> bool:
        """Further rounds narrow the intervals, which helps only if the gains themselves are large enough."""
        is_promising = all(self.ratio(other).value * (1 + LEAST_OFFERED_GAIN) < 1 for other in self._pairs)
        is_open = is_promising and bool(self.problem)
        return len(self._pairs[UNCHANGED]) >= _MOST_ROUNDS or (self.has_enough and not is_open)

    @property
    def problem(self) -> str | None:
        for other in self._pairs:
            ratio = self.ratio(other)
            if decide(ratio.value, ratio.low, ratio.high, LEAST_OFFERED_GAIN).verdict != "faster":
                return _NO_GAIN.format(" from the lower precision" if other else "")
        return None
