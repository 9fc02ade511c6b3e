"""Collects the lines that changes add, and places them in a function's set-up or in a script.

One set of lines becomes both the `Edits` that a trial runs and the `Addition`s that the user is shown.
"""

import textwrap
from collections.abc import Iterator

from syncpoint.contract.tuning import Addition
from syncpoint.protocol.tuning import Edits, Made, Model, Survey
from syncpoint.report.units import source_line

_METHOD_TYPE = "from types import MethodType"


class Program:
    """Code that is a function. `place` says where its lines go."""

    can_wrap_call = True

    def __init__(self, survey: Survey, place: str) -> None:
        self._survey, self._place = survey, place
        self._settings: list[str] = []
        self._definitions: list[str] = []
        self._model_lines: list[str] = []
        self._contexts: list[str] = []
        self._wrappers: list[str] = []
        self._arguments: list[tuple[Made, dict[str, bool | int]]] = []

    @property
    def can_enclose_forward(self) -> bool:
        """A backward pass must stay outside autocast."""
        return self.can_wrap_call and not self._survey.has_backward

    def can_pass_arguments(self, made: Made) -> bool:
        return True

    def set(self, line: str) -> None:
        self._settings.append(line)

    def define(self, function: str) -> None:
        self._definitions.append(function)

    def for_each_model(self, line: str) -> None:
        """`{model}` stands for its name."""
        self._model_lines.append(line)

    def wrap_forward(self, expression: str) -> None:
        """Replaces each model's forward. `{forward}` stands for the function, which takes the model too."""
        # As a bound method, or a deepcopy of the model would go on calling the original.
        if _METHOD_TYPE not in self._definitions:
            self._definitions.insert(0, _METHOD_TYPE)
        wrapped = expression.format(forward="{model}.forward.__func__")
        self.for_each_model(f"{{model}}.forward = MethodType({wrapped}, {{model}})")

    def enclose_forward(self, context: str) -> None:
        """Takes a context manager that is also a decorator."""
        self._contexts.append(context)

    def wrap_call(self, expression: str) -> None:
        """`{call}` stands for the function that makes one call."""
        self._wrappers.append(expression)

    def pass_arguments(self, made: Made, **values: bool | int) -> None:
        if earlier := [given for one, given in self._arguments if one == made]:
            earlier[0].update(values)
        else:
            self._arguments.append((made, values))

    def caveats(self) -> list[str]:
        """Says how the code differs from what was measured or checked."""
        return []

    def edits(self) -> Edits:
        wrapping = [f"call = {context}(call)" for context in self._contexts]
        wrapping += [f"call = {wrapper.format(call='call')}" for wrapper in self._wrappers]
        return Edits(
            paragraphs(*self._definitions, "\n".join(self._settings)),
            [(model, self._lines_for(model)) for model in self._survey.models if self._model_lines],
            "\n".join(wrapping),
            [(made.site, values) for made, values in self._arguments],
        )

    def additions(self) -> list[Addition]:
        return [*self._added_arguments(), *self._added_lines(self.edits())]

    def _lines_for(self, model: Model) -> str:
        name = f"{model.name}._orig_mod" if model.is_wrapper else model.name
        return "\n".join(line.format(model=name) for line in self._model_lines)

    def _added_lines(self, edits: Edits) -> Iterator[Addition]:
        if code := paragraphs(
            edits.settings, "\n".join([*(code for _, code in edits.models), edits.wrapping])
        ):
            names = [f"`{one.name}` is `{one.path}`" for one, _ in edits.models if one.name != one.path]
            names += ["`call` is the function that is timed"] if edits.wrapping else []
            where = self._place + (f", where {' and '.join(names)}" if names else "")
            yield Addition(where=where, code=code)

    def _added_arguments(self) -> Iterator[Addition]:
        for made, values in self._arguments:
            where = f"Pass to the {made.site.class_name}"
            if made.library_line and made.users_line:
                library = source_line(*made.library_line)
                where += f" that {source_line(*made.users_line)} makes through {library}"
            elif made.users_line:
                where += f" on {source_line(*made.users_line)}"
            where += ", in place of any foreach argument" if values.get("fused") else ""
            yield Addition(where=where, code=", ".join(f"{name}={value}" for name, value in values.items()))


class ScriptProgram(Program):
    """Its step is a stretch of a loop, which nothing can wrap."""

    can_wrap_call = False

    def caveats(self) -> list[str]:
        return ["The check saw the script's tensors and models, and none of its plain numbers."]

    def _added_lines(self, edits: Edits) -> Iterator[Addition]:
        first = next((one.line for one in self._survey.models if one.line), None)
        if edits.settings:
            before = f"{source_line(*first)} first runs" if first else "the loop"
            yield Addition(where=f"Once, before {before}", code=edits.settings)
        for model, code in edits.models:
            called = f", before {source_line(*model.line)} first calls it" if model.line else ""
            where = f"Once `{model.name}`, the {model.class_name}, is on its device{called}"
            yield Addition(where=where, code=code)


def paragraphs(*parts: str) -> str:
    return "\n\n".join(text for part in parts if (text := part.strip("\n")))


def indented(code: str) -> str:
    return textwrap.indent(code, "    ")
