"""Defines a script as a benchmark, and the report on its steps. Times are seconds."""

import re
import shlex
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    JsonValue,
    StringConstraints,
    field_validator,
    model_validator,
)

from syncpoint.contract.fields import Code, Spec, canonical_json, not_a_boolean, one_line
from syncpoint.protocol.script import FEWEST_STEPS, LAUNCHERS, MOST_STEPS, Ending, StepKind
from syncpoint.protocol.trace import Line

PASTED_FILE = "script.py"

_Text = Annotated[str, StringConstraints(min_length=1, max_length=4_096), AfterValidator(one_line)]
_PYTHON = re.compile(r"(.*/)?python[\d.]*")


def _arguments(given: Any) -> Any:
    """Takes them as a shell's text, too, and numbers as their text."""
    if isinstance(given, str):
        return _split(given)
    if isinstance(given, list):
        return [str(one) if type(one) in (int, float) else one for one in given]
    return given


def _split(text: str) -> list[str]:
    try:
        return shlex.split(re.sub(r"\\\r?\n", "", text))
    except ValueError as error:
        raise ValueError(f"cannot be split as a shell would: {str(error).lower()}") from None


def _without_nul(argument: str) -> str:
    if "\0" in argument:
        raise ValueError("must not contain NUL characters")
    return argument


_Argument = Annotated[str, StringConstraints(max_length=100_000), AfterValidator(_without_nul)]


class Script(Spec):
    """What `python` would be given. As text it is that command line, such as "train.py --epochs 1"."""

    # Relative to the folder that it runs in. With `code`, the name under which that is saved there.
    file: _Text | None = None
    module: _Text | None = None
    code: Code | None = None
    # `{name}` in one of them stands for the value of the benchmark's parameter of that name.
    args: Annotated[list[_Argument], BeforeValidator(_arguments), Field(max_length=1_000)] = []
    # As FILE:LINE. A step ends each time that this line is reached.
    step: _Text | None = None
    # The length of the steady run.
    steps: Annotated[int, Field(ge=FEWEST_STEPS, le=MOST_STEPS), BeforeValidator(not_a_boolean)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_command(cls, given: Any) -> Any:
        return fields_of_command(given) if isinstance(given, str) else given

    @field_validator("module")
    @classmethod
    def _is_a_module(cls, module: str) -> str:
        if not all(re.fullmatch(r"[\w-]+", part) for part in module.split(".")) or module.endswith(".py"):
            raise ValueError("should be a module's name, such as package.train")
        return module

    @field_validator("step")
    @classmethod
    def _is_a_line(cls, step: str) -> str:
        if not re.fullmatch(r".+:[1-9]\d{0,8}", step, re.ASCII):
            raise ValueError("should be FILE:LINE, such as train.py:42")
        return step

    @model_validator(mode="after")
    def _names_one_program(self) -> Self:
        if self.module and (self.file or self.code):
            raise ValueError("takes a module, or a file or code, but not both")
        if not (self.module or self.file or (self.code and self.code.strip("\ufeff \t\r\n"))):
            raise ValueError("needs a file, a module or code")
        if self.code is not None and self.file and ("/" in self.file or self.file in (".", "..")):
            raise ValueError("with code, file is only a name to save it under, such as train.py")
        return self

    @property
    def program(self) -> str:
        return self.module or self.file or PASTED_FILE

    @property
    def default_name(self) -> str:
        return (self.module or PurePosixPath(self.program).name or self.program)[-200:]

    def arguments(self, params: Mapping[str, JsonValue]) -> list[str]:
        """Leaves other braces alone, since an argument may be JSON or a format of the script's own."""

        def value(found: re.Match[str]) -> str:
            if found[1] not in params:
                return found[0]
            return given if isinstance(given := params[found[1]], str) else canonical_json(given)

        return [re.sub(r"\{(\w+)\}", value, argument) for argument in self.args]

    def command(self, params: Mapping[str, JsonValue]) -> str:
        return shlex.join([*(["-m"] if self.module else []), self.program, *self.arguments(params)])


def fields_of_command(command: str) -> dict[str, Any]:
    words = _split(command)
    if words and _PYTHON.fullmatch(words[0]):
        del words[0]
    match words:
        case ["-m", module, *arguments]:
            return {"module": module, "args": arguments}
        case [launcher, *_] if launcher in LAUNCHERS:
            raise ValueError(f"is measured as one process on one GPU, so give the script without {launcher}")
        case [file, *arguments] if not file.startswith("-"):
            return {"file": file, "args": arguments}
    raise ValueError('should be a script with its arguments, such as "train.py --epochs 1" or "-m train"')


class _Located(BaseModel):
    file: str | None = Field(default=None, description="The file of the innermost of the user's lines")
    line: int | None = Field(default=None, description="That line's number, from 1")

    @property
    def where(self) -> Line | None:
        return Line(self.file, self.line) if self.line else None


class StepSource(_Located):
    """What ends a step."""

    kind: StepKind = Field(description="What sort of event it is")
    name: str = Field(description="The class of the optimizer, the dataset or the model")
    optimizer_steps: int = Field(default=0, description="How many a usual step has")
    backward_passes: int = Field(default=0, description="How many a usual step has")
    batches: int = Field(default=0, description="How many a usual step takes")


PhaseName = Literal["data", "upload", "forward", "backward", "optimizer", "other"]


class PhaseTime(BaseModel):
    name: PhaseName = Field(description="The part of a step")
    host: float = Field(
        description="The host's mean seconds in a step without periodic work, waits for the GPU included"
    )
    gpu: float | None = Field(
        default=None,
        description="Seconds of the kernels and copies launched in it, in a typical step. Null without a "
        "diagnosis",
    )


PeriodicKind = Literal["evaluation", "checkpoint", "logging", "restart", "other"]


class PeriodicWork(_Located):
    """Work that only some of the steady steps have."""

    kind: PeriodicKind = Field(description="What sort of work it is")
    code: str = Field(default="", description="The line's text")
    function: str | None = Field(
        default=None, description="For work of no known kind within a library, the function that it is in"
    )
    steps: list[int] = Field(description="The positions in `step_times` that have it")
    every: int | None = Field(default=None, description="Their distance, if that is regular")
    may_be_missed: bool = Field(
        default=False,
        description="Brief work can fall between two samples of the stack, so further steps may have it too",
    )
    seconds: float = Field(description="What it adds to one of those steps")
    share: float = Field(description="What it adds to all the steady steps, as a share of their time")


class ScriptLine(BaseModel):
    file: str = Field(description="The line's file")
    line: int = Field(description="Its number, from 1")
    code: str = Field(description="Its text")
    host: float = Field(description="The host's seconds in it")
    until_done: float | None = Field(
        default=None,
        description="On a GPU, how much later all work was done because of this line. Waiting for earlier "
        "work adds nothing",
    )


class ScriptReport(BaseModel):
    command: str
    ending: Ending
    # The whole run, and all the steps made in it.
    seconds: float
    steps_made: int = 0
    # None for a script with no loop, which has no further fields but `compilation` and the lines.
    step: StepSource | None = None
    # Up to the first step.
    start_up: float | None = None
    # torch.compile's part of the start-up and the warm-up.
    compilation: float = 0
    # The first step and the others that were skipped, as far as they are kept, and then the steady run.
    warm_up_times: list[float] = []
    step_times: list[float] = []
    phases: list[PhaseTime] = []
    periodic: list[PeriodicWork] = []
    # For a step or for the whole script, where there is no diagnosis to give them. The costliest first.
    lines: list[ScriptLine] = []
    lines_are_sampled: bool = False
