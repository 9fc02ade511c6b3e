"""Describes everything that happened in one call. Times are nanoseconds from its start.

A call can have tens of thousands of these, so they are tuples, and a name is a number in `names`.
"""

from typing import NamedTuple

from pydantic import BaseModel, Field

from syncpoint.contract.diagnosis import Cause, Line


class LineSpan(NamedTuple):
    start: int
    end: int
    line: int


class ModuleSpan(NamedTuple):
    start: int
    end: int
    name: int
    depth: int


class CudaCall(NamedTuple):
    start: int
    end: int
    name: int
    line: int | None
    operator: int | None
    thread: int


class DeviceWork(NamedTuple):
    start: int
    end: int
    name: int
    stream: int
    # The position in `calls` of the one that launched it.
    call: int


class WaitSpan(NamedTuple):
    start: int
    end: int
    cause: Cause
    line: int | None
    # The operator and the library's line, as far as they are known.
    where: str


class Timeline(BaseModel):
    names: list[str] = Field(description="The names that spans refer to by position")
    code: list[str] = Field(description="The user's lines. Every `line` here counts from 1 in this list")
    origins: list[Line] = Field(
        default=[],
        description="Where each is in a repository. A snippet's lines are its statements, in order",
    )
    returned: int = Field(description="When the call returned on the host")
    current_stream: int = Field(description="The id of the stream that the call ran on")
    lines: list[LineSpan] = Field(description="When each line ran on the host")
    modules: list[ModuleSpan] = Field(description="When each module ran on the host")
    calls: list[CudaCall] = Field(description="The host's calls to CUDA")
    work: list[DeviceWork] = Field(description="The GPU's kernels and copies")
    waits: list[WaitSpan] = Field(description="The host's waits for the GPU")
    idle: list[tuple[int, int]] = Field(description="The spans in which the GPU had nothing to run")

    @property
    def end(self) -> int:
        return max([self.returned, *(work.end for work in self.work)])

    def origin(self, line: int) -> Line:
        return self.origins[line - 1] if self.origins else Line(None, line)

    def queued(self) -> list[tuple[int, int]]:
        """The number of operations launched and not yet finished, from each moment at which it changes."""
        changes = [(min(self.calls[work.call].end, work.start), 1) for work in self.work]
        changes += [(work.end, -1) for work in self.work]
        steps = [(0, 0)]
        for moment, change in sorted(changes):
            steps.append((moment, steps[-1][1] + change))
        return steps
