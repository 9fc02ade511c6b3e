"""Defines a benchmark as it is submitted."""

import difflib
import itertools
import math
import re
from collections.abc import Iterator, Sequence, Set
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from syncpoint.contract import fail_fast, job_size
from syncpoint.contract.benchmark.baselines import Against, Implementation, Utf8Script, named
from syncpoint.contract.benchmark.grid import check_grid_size, check_parameter
from syncpoint.contract.fields import (
    Code,
    Env,
    Grid,
    Latency,
    Name,
    Seconds,
    Spec,
    not_a_boolean,
    one_line,
)
from syncpoint.contract.gate import StallPatterns, Thresholds, Tolerance
from syncpoint.contract.models import Mode, check_model_name, check_model_params
from syncpoint.contract.ranking import RankedMetric
from syncpoint.contract.script import Script
from syncpoint.contract.tuning import ChangeNames
from syncpoint.contract.work import WORK_FIELDS, Amount, check_names

MAX_BASELINES = 11
# The validation context of a job that is being submitted. A stored one may break a rule that came after it.
SUBMITTED = "submitted"
# That of a job which was measured elsewhere, perhaps by an older client. Only the limits on its size apply.
UPLOADED = "uploaded"


class BenchmarkSpec(Spec):
    name: Name
    model: Annotated[str, StringConstraints(strip_whitespace=True, max_length=1_000)] | None = None
    mode: Mode = "inference"
    pretrained: bool = False
    script: Utf8Script | None = None
    setup: Code = ""
    stmt: Code | None = Field(None, validate_default=True)
    params: Grid = {}
    env: Env = {}
    l2: Literal["warm", "cold"] = "warm"
    budget: Seconds | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32), BeforeValidator(not_a_boolean)] = 0
    diagnose: bool = True
    # A call's work. Each is a number, or an expression in the parameters and the set-up's variables.
    flops: Amount | None = None
    bytes: Amount | None = None
    items: Amount | None = None
    thresholds: Thresholds = Thresholds()
    allow_stalls: StallPatterns = []
    compare_budget: Seconds | None = None
    # How far a value may be from the baseline's: atol + rtol * abs(baseline). The dtype's by default.
    rtol: Tolerance | None = None
    atol: Tolerance | None = None
    # Whether outputs that differ fail the gate. By default they do, unless a suite decides.
    check_outputs: bool | None = None
    # Whether to look for changes that make it faster, for how long, and which of them to leave out.
    tune: bool = False
    tune_budget: Seconds | None = None
    tune_without: ChangeNames = []
    # The most that a call may take, when the grid's best throughput is chosen.
    latency_limit: Latency | None = None
    # The timing that orders the implementations, if `against` is a list.
    rank_by: RankedMetric = "wall"
    # Last, since it is checked together with all that it inherits.
    against: Against | list[Implementation] | None = None

    @field_validator("model")
    @classmethod
    def _names_a_library(cls, model: str) -> str:
        return check_model_name(one_line(model))

    @field_validator("mode", "pretrained")
    @classmethod
    def _needs_a_model(cls, value: str | bool, info: ValidationInfo) -> str | bool:
        if "model" in info.data and value not in ("inference", False):
            if info.data["model"] is None:
                raise ValueError("applies only to a benchmark with a model")
            if value == "generate" and not info.data["model"].startswith("transformers:"):
                raise ValueError("generate needs a transformers model")
        return value

    @field_validator("script", "setup", "stmt")
    @classmethod
    def _is_of_one_kind(cls, code: Script | str | None, info: ValidationInfo) -> Script | str | None:
        has_code = bool(code.strip("\ufeff \t\r\n") if isinstance(code, str) else code)
        others = {name: info.data.get(name, "invalid") for name in ("model", "script")}
        if has_code and (other := next((name for name in others if info.data.get(name)), None)):
            raise ValueError(f"cannot be combined with {other}; give one or the other")
        if not has_code and info.field_name == "stmt" and not any(others.values()):
            raise ValueError("is required: give the statements to time, a script, or a model")
        return code

    @field_validator("params")
    @classmethod
    def _forms_a_grid(cls, params: dict[str, list[Any]], info: ValidationInfo) -> dict[str, list[Any]]:
        # An empty list must not hide the size of the others.
        check_grid_size(math.prod(len(values) or 1 for values in params.values()))
        for name, values in params.items():
            check_parameter(name, values)
        if info.context in (SUBMITTED, UPLOADED):
            job_size.check_settings(job_size.of_grid(params))
        if info.data.get("model"):
            check_model_params(params, info.data.get("mode"))
        return params

    @field_validator(*WORK_FIELDS)
    @classmethod
    def _uses_known_names(cls, amount: Amount, info: ValidationInfo) -> Amount:
        if (
            info.context == SUBMITTED
            and info.data.keys() >= {"model", "params", "setup"}
            and not info.data.get("script")
        ):
            check_names(amount, info.data["params"].keys(), info.data["setup"], bool(info.data["model"]))
        return amount

    @field_validator("latency_limit")
    @classmethod
    def _has_a_throughput(cls, limit: float, info: ValidationInfo) -> float:
        if info.context == SUBMITTED and info.data.keys() >= {"model", "items", "l2"}:
            if not (info.data["model"] or info.data["items"]):
                raise ValueError("applies only to a model, or to a benchmark that declares its items")
            if info.data["l2"] == "cold":
                raise ValueError("cannot be combined with a cold L2, which gives no throughput")
        return limit

    @field_validator("against", mode="before")
    @classmethod
    def _is_one_or_a_list(cls, against: Any, info: ValidationInfo) -> Any:
        """Chooses the type here, since a union would report each mistake once for each of its members."""
        if isinstance(against, list) and not 0 < len(against) <= MAX_BASELINES:
            raise ValueError(f"must list from 1 to {MAX_BASELINES} implementations")
        kind = list[Implementation] if isinstance(against, list) else Against
        return fail_fast.validator(kind).validate_python(against, context=info.context)

    @field_validator("against")
    @classmethod
    def _makes_a_benchmark(
        cls, against: Against | list[Implementation], info: ValidationInfo
    ) -> Against | list[Implementation]:
        if info.data.get("tune"):
            raise ValueError("cannot be combined with tune, which compares the benchmark with itself")
        if info.data.keys() >= cls.model_fields.keys() - {"against"}:
            if isinstance(against, list):
                _check_implementations(against, info)
            else:
                _check_baseline(against, info)
        return against

    @property
    def implementations(self) -> list[Implementation]:
        """Returns the entries of `against`, each with a name, if it is a list."""
        return named(self.name, self.against) if isinstance(self.against, list) else []

    @property
    def has_grid(self) -> bool:
        return any(len(values) > 1 for values in self.params.values())

    @property
    def may_not_fit(self) -> bool:
        """Says whether running out of memory is an answer, as in a sweep of batch sizes or a ranking."""
        if self.against or self.tune:
            return isinstance(self.against, list)
        return self.has_grid and bool(self.model or self.items)

    def options(self) -> dict[str, JsonValue]:
        """The settings that change what is measured. Defaults are left out, so new ones split no series."""
        options = self.model_dump(
            include={"model", "mode", "pretrained", "l2", "seed"}, exclude_defaults=True
        )
        return options | ({"script": self.script.command({})} if self.script else {})

    @property
    def runs_unstored_code(self) -> bool:
        """Says whether it names a script that lies on the measuring machine, and is no part of the job."""
        return bool(self.script and self.script.code is None)

    def work(self) -> dict[str, str]:
        """What it declares of a call's work, as Python expressions."""
        return {name: str(amount) for name in WORK_FIELDS if (amount := getattr(self, name))}

    def baselines(self) -> list["BenchmarkSpec"]:
        return [BenchmarkSpec.model_validate(against.over(dict(self))) for against in self.entries_against()]

    def entries_against(self) -> Sequence[Against]:
        return [self.against] if isinstance(self.against, Against) else self.implementations

    def combinations(self) -> Iterator[dict[str, JsonValue]]:
        for values in itertools.product(*self.params.values()):
            yield dict(zip(self.params, values, strict=True))


def first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{first['loc'][0]} {first['msg'].removeprefix('Value error, ')}"


def _check_baseline(against: Against, info: ValidationInfo) -> None:
    try:
        baseline = BenchmarkSpec.model_validate(against.over(info.data))
    except ValidationError as error:
        raise ValueError(first_problem(error)) from None
    if info.context == SUBMITTED and not baseline.model:
        _check_baseline_uses(against, info.data["params"].keys(), baseline)


def _check_implementations(entries: Sequence[Implementation], info: ValidationInfo) -> None:
    """Reports a mistake at its entry's index."""
    for index, entry in enumerate(entries):
        place: tuple[int | str, ...] = (index, "name")
        try:
            if entry.name and entry.name in (info.data["name"], *(one.name for one in entries[:index])):
                raise ValueError("is already the name of the benchmark, or of an earlier implementation")
            place = (index,)
            _check_baseline(entry, info)
        except ValueError as error:
            raise ValidationError.from_exception_data(
                "against", [{"type": "value_error", "loc": place, "input": None, "ctx": {"error": error}}]
            ) from None


def _check_baseline_uses(against: Against, grid: Set[str], baseline: BenchmarkSpec) -> None:
    """A misspelt name would leave the baseline with the benchmark's value, and so compare it with itself."""
    arguments = baseline.script.args if baseline.script else []
    parts = [baseline.setup, baseline.stmt or "", *arguments, *baseline.work().values()]
    code = re.sub(r"(?m)#[^'\"\n]*$", "", "\n".join(parts))
    # Not attributes and keyword arguments, as in x.size() or f(size=1).
    variables = set(re.findall(r"(?<![.\w])\w+", re.sub(r"[(,]\s*\w+=(?!=)", " ", code)))
    for name in sorted(against.params.keys() - grid - variables):
        known = {other.lower(): other for other in grid - against.params.keys()}
        close = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.5)
        # A fix's baseline lists all of the first job's parameters, and the edit may have dropped one.
        if against.inherit_params or close:
            hint = f"; did you mean {known[close[0]]}?" if close else ""
            raise ValueError(f"has the parameter {name}, which is not in the grid and not in its code{hint}")
