"""Adds display to a result and a comparison: text for a terminal, and a page for a notebook."""

from typing import Self

from pydantic import PrivateAttr

from syncpoint.contract.comparison import Comparison
from syncpoint.contract.result import Result
from syncpoint.contract.timeline import Timeline
from syncpoint.local import notebook_view, text_view


class LocalResult(Result):
    _timeline: Timeline | None = PrivateAttr(None)

    @classmethod
    def of(cls, result: Result, timeline: Timeline | None) -> Self:
        shown = cls(**dict(result))
        shown._timeline = timeline
        return shown

    def __repr__(self) -> str:
        return text_view.of_result(self)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return notebook_view.html(self, self._timeline, repr(self))


class LocalComparison(Comparison):
    _new: LocalResult = PrivateAttr()
    _baseline: LocalResult = PrivateAttr()

    @classmethod
    def of(cls, comparison: Comparison, new: LocalResult, baseline: LocalResult) -> Self:
        shown = cls(**dict(comparison))
        shown._new, shown._baseline = new, baseline
        return shown

    @property
    def new(self) -> LocalResult:
        """The new code's own result."""
        return self._new

    @property
    def baseline(self) -> LocalResult:
        return self._baseline

    def __repr__(self) -> str:
        return text_view.of_comparison(self, self._new)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        compared = self._new.model_copy(update={"comparison": self, "baseline": self._baseline})
        return notebook_view.html(compared, self._new._timeline, repr(self))
