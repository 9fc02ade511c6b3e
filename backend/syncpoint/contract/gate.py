"""Defines the thresholds and tolerances that decide whether a comparison passes."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BeforeValidator, Field, create_model

from syncpoint.contract.fields import Name, Spec, listed, not_a_boolean
from syncpoint.contract.metrics import METRICS, OFF, gated


def _percentage(value: Any) -> str:
    """Refuses a bare number: 0.5 could be half a percent or a half, and a wrong guess would open the gate."""
    if value is False or value == OFF:
        return OFF
    found = (
        re.fullmatch(r"\s*(\d{0,6}[.,]?\d{1,6})\s*%\s*", value, re.ASCII) if isinstance(value, str) else None
    )
    if not found or not float(number := found[1].replace(",", ".")):
        raise ValueError('should be a percentage above zero, written like "5%", or "off"')
    return f"{number}%"


Percentage = Annotated[str, BeforeValidator(_percentage)]
StallPatterns = Annotated[list[Name], BeforeValidator(listed), Field(max_length=1_000)]
Tolerance = Annotated[float, Field(ge=0), BeforeValidator(not_a_boolean)]

# A field for each metric that can have a threshold. mypy cannot follow a class that is made at run time.
if TYPE_CHECKING:
    _Percentages = Spec
else:
    _Percentages = create_model(
        "Percentages",
        __base__=Spec,
        **{
            name: (
                Percentage | None,
                Field(None, description=f"The rise in `{name}` that fails the gate, as in `5%`, or `off`"),
            )
            for name in gated()
        },
    )


class Thresholds(_Percentages):
    """What is left out comes from the suite's thresholds, and then from the defaults."""

    stalls: bool | None = Field(default=None, description="Whether a new stall fails the gate")

    def over(self, others: Self) -> Self:
        return others.model_copy(update=self.model_dump(exclude_none=True))

    def fraction(self, metric: str) -> float | None:
        """Returns the metric's threshold, as in 0.05, or None if it is not gated."""
        default = METRICS[metric].threshold
        text = (getattr(self, metric) or default) if default else OFF
        return None if text == OFF else float(text.removesuffix("%")) / 100
