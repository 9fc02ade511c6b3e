"""Describes what holds the GPU's memory at its peak. All figures are bytes."""

from typing import Literal

from pydantic import BaseModel

from syncpoint.protocol.trace import Line

Category = Literal["parameters", "gradients", "optimizer_state", "activations", "temporaries", "other"]

# From the longest-lived to the shortest, which is how a chart stacks them.
CATEGORIES: dict[Category, str] = {
    "parameters": "Parameters",
    "optimizer_state": "Optimizer state",
    "other": "Inputs, buffers and workspaces",
    "gradients": "Gradients",
    "activations": "Activations",
    "temporaries": "Temporaries of backward and the optimizer",
}


class LineMemory(BaseModel):
    """What one line allocated. Backward's allocations go to the line that they differentiate."""

    # "<stmt>", "<setup>" or a repository's file. A row for memory with no line has none, and `code` says why.
    file: str | None
    line: int | None
    code: str
    bytes: int
    categories: dict[Category, int]
    # Whether this row sums up all the lines that did not fit in the list. It then comes last.
    is_remainder: bool = False

    @property
    def where(self) -> Line | None:
        return Line.of(self.file, self.line) if self.file and self.line else None


class ModuleMemory(BaseModel):
    """Includes the modules within it, which follow it in the list at a greater depth."""

    name: str
    depth: int
    bytes: int
    categories: dict[Category, int]


class MemoryStep(BaseModel):
    """The memory in use after an allocation or a free."""

    # Its number among all those of the call. 0 is the call's start.
    event: int
    categories: dict[Category, int]
    # The user's line that was running.
    file: str | None = None
    line: int | None = None


class MemoryUse(BaseModel):
    peak: int
    # Each of these two adds up to the peak. The largest line comes first.
    categories: dict[Category, int]
    lines: list[LineMemory]
    modules: list[ModuleMemory] = []
    # Over one call: at most 400 steps, which include the peak.
    steps: list[MemoryStep] = []
