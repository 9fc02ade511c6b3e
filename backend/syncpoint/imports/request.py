"""What the stages of reading one file share."""

from syncpoint.contract.points import MAX_POINTS, ImportChoices
from syncpoint.imports.answers import Answers
from syncpoint.imports.drafts import Notes
from syncpoint.imports.errors import UnreadableError


class Request:
    def __init__(self, choices: ImportChoices) -> None:
        self.choices = choices
        self.units = Answers("unit", choices.unit)
        self.directions = Answers("direction", choices.direction)
        self.notes = Notes()
        # Those for which some row states one.
        self.metrics_with_units: set[str] = set()


def too_many_points() -> UnreadableError:
    return UnreadableError(f"the file holds more than {MAX_POINTS:,} points; import it in parts")
