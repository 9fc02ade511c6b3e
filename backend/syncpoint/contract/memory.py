"""Describes what holds the GPU's memory at its peak. All figures are bytes."""

from typing import Literal

from pydantic import BaseModel, Field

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

    file: str | None = Field(
        description="`<stmt>`, `<setup>` or a repository's file. Null for memory with no line"
    )
    line: int | None = Field(description="The line's number, from 1")
    code: str = Field(description="Its text, or why there is no line")
    bytes: int = Field(description="What it holds at the peak")
    categories: dict[Category, int] = Field(description="Those bytes by category")
    is_remainder: bool = Field(
        default=False,
        description="Whether this row sums up all the lines that did not fit in the list. It then comes last",
    )

    @property
    def where(self) -> Line | None:
        return Line.of(self.file, self.line) if self.file and self.line else None


class ModuleMemory(BaseModel):
    """Includes the modules within it, which follow it in the list at a greater depth."""

    name: str = Field(description="Its path within the model")
    depth: int = Field(description="How many modules it is within")
    bytes: int = Field(description="What it holds at the peak")
    categories: dict[Category, int] = Field(description="Those bytes by category")


class MemoryStep(BaseModel):
    """The memory in use after an allocation or a free."""

    event: int = Field(description="Its number among all those of the call. 0 is the call's start")
    categories: dict[Category, int] = Field(description="Bytes by category")
    file: str | None = Field(default=None, description="The file of the user's line that was running")
    line: int | None = Field(default=None, description="That line's number, from 1")


class MemoryUse(BaseModel):
    peak: int = Field(description="In bytes")
    categories: dict[Category, int] = Field(description="Bytes by category, which add up to the peak")
    lines: list[LineMemory] = Field(description="These add up to the peak too. The largest comes first")
    modules: list[ModuleMemory] = Field(default=[], description="What each module holds at the peak")
    steps: list[MemoryStep] = Field(
        default=[], description="Over one call: at most 400 steps, which include the peak"
    )
