"""Defines a tuning: the changes that were tried on a benchmark, and the fastest that kept its results."""

from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, computed_field

from syncpoint.contract.fields import listed

DEFAULT_BUDGET_SECONDS = 300


class ChangeKind(NamedTuple):
    title: str
    # The module in `tuning.changes` that offers it.
    family: str


# In the order in which they are applied, so that a later one wraps an earlier one.
CHANGES = {
    "tf32": ChangeKind("TF32", "tf32"),
    "cudnn_benchmark": ChangeKind("cudnn.benchmark", "cudnn_benchmark"),
    "no_validation": ChangeKind("unvalidated distributions", "no_validation"),
    "flash_attention": ChangeKind("FlashAttention", "attention"),
    "efficient_attention": ChangeKind("memory-efficient attention", "attention"),
    "cudnn_attention": ChangeKind("cuDNN attention", "attention"),
    "loader_workers": ChangeKind("DataLoader workers", "loader_workers"),
    "pin_memory": ChangeKind("pinned batches", "pin_memory"),
    "fused_optimizer": ChangeKind("a fused optimizer", "fused_optimizer"),
    "channels_last": ChangeKind("channels_last", "channels_last"),
    "compile": ChangeKind("torch.compile", "compile"),
    "compile_reduce_overhead": ChangeKind("torch.compile with reduce-overhead", "compile"),
    "compile_max_autotune": ChangeKind("torch.compile with max-autotune", "compile"),
    "bfloat16": ChangeKind("bfloat16 autocast", "autocast"),
    "float16": ChangeKind("float16 autocast", "autocast"),
    "inference_mode": ChangeKind("inference mode", "inference_mode"),
    "cuda_graph": ChangeKind("a CUDA graph", "cuda_graph"),
}


def _are_known(names: list[str]) -> list[str]:
    known = sorted({*CHANGES, *(kind.family for kind in CHANGES.values())})
    for name in names:
        if name not in known:
            raise ValueError(f"has {name!r}, which is none of {', '.join(known)}")
    return names


ChangeNames = Annotated[list[str], BeforeValidator(listed), AfterValidator(_are_known)]


class ResultError(BaseModel):
    """The error that came closest to its limit. It is the norm of a difference over that of the values."""

    of: str = Field(
        description="`outputs`, `gradients`, `weights` or `buffers`. The weights' error is that of their "
        "updates"
    )
    error: float = Field(description="The changed code's error")
    own: float | None = Field(
        default=None,
        description="The unchanged code's error when its inputs and weights are moved by one rounding",
    )
    limit: float | None = Field(
        default=None,
        description="The most that is accepted. Null if the user's own tolerances apply, or if `own` is too"
        " large for any limit to make sense",
    )


class Trial(BaseModel):
    changes: list[str] = Field(description="The names of its changes. A later version may add others")
    ratio: float | None = Field(
        default=None, description="Its `loop` over the unchanged code's. Null if it was not timed"
    )
    accepted: bool = Field(default=False, description="Whether it kept the results and was faster")
    reason: str | None = Field(default=None, description="Why it was not accepted")
    errors: list[ResultError] = Field(
        default=[], description="How far its results are from the unchanged code's"
    )
    seconds: float = Field(default=0, description="From the start of the tuning to the end of this trial")


class Addition(BaseModel):
    """Lines to add to code that is not a snippet, or arguments to pass."""

    where: str = Field(description="Where it goes")
    code: str = Field(description="What to add")


class Offer(BaseModel):
    """The changes to make, what they gain, and their code."""

    changes: list[str]
    ratio: float
    # The 95% interval of an interleaved comparison in fresh processes. None until there has been one.
    low: float | None = None
    high: float | None = None
    # Seconds a call in a loop, before and after.
    baseline: float
    candidate: float
    # What it lowers the precision to, if it does.
    precision: str | None = None
    # By change: `loop` without it, over `loop` with all of them. One that there was no time for is missing.
    parts: dict[str, float] = {}
    errors: list[ResultError] = []
    # What could not be compared, and the risks that the check cannot see.
    caveats: list[str] = []
    # Peak bytes on the GPU, a CUDA graph's pool included.
    memory: int | None = None
    baseline_memory: int | None = None
    # The seconds that torch.compile took, and those from the first call until the time of a call was stable.
    compilation: float = 0
    warm_up: float = 0
    # A snippet's, which run as they are.
    setup: str | None = None
    stmt: str | None = None
    additions: list[Addition] = []


class Tuning(BaseModel):
    keeps_precision: Offer | None = None
    # Only if it is clearly faster than the other.
    lowers_precision: Offer | None = None
    tried: list[Trial] = []
    # By a change's name or family: why it was left out, if it concerns this code at all.
    not_tried: dict[str, str] = {}
    notes: list[str] = []
    # Why nothing could be tried.
    error: str | None = None
    # False while it runs, and if it was cancelled.
    finished: bool = False
    seconds: float = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def best(self) -> Offer | None:
        return self.lowers_precision or self.keeps_precision
