"""A benchmark as it is submitted, with its baselines, and the cases that its grid gives."""

import difflib
import itertools
import json
import keyword
import math
import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from syncpoint.contract import job_size
from syncpoint.contract.fields import (
    Code,
    Env,
    Grid,
    Latency,
    Name,
    Seconds,
    Spec,
    canonical_json,
    not_a_boolean,
    one_line,
)
from syncpoint.contract.gate import StallPatterns, Thresholds, Tolerance
from syncpoint.contract.models import Mode, check_model_name, check_model_params
from syncpoint.contract.ranking import RankedMetric
from syncpoint.contract.script import Script
from syncpoint.contract.script_text import as_utf8
from syncpoint.contract.suite import SuiteScript
from syncpoint.contract.tuning import ChangeNames
from syncpoint.contract.work import WORK_FIELDS, Amount, BaselineAmount, check_names, is_constant

MAX_COMBINATIONS = 1_000
MAX_BASELINES = 11
# The validation context of a job that is being submitted. A stored one may break a rule that came after it.
SUBMITTED = "submitted"
# That of a job which was measured elsewhere, perhaps by an older client. Only the limits on its size apply.
UPLOADED = "uploaded"
# The ways to say what is timed, each with the fields that belong to it alone.
_KINDS = {"model": ("model", "mode", "pretrained"), "script": ("script",), "stmt": ("setup", "stmt")}
_LONGEST_DERIVED_NAME = 60
_Script = Annotated[Script, AfterValidator(as_utf8)]


class Against(Spec):
    """A baseline. It inherits what it omits, and each of its parameters has one value."""

    model: str | None = None
    mode: Mode | None = None
    pretrained: bool | None = None
    script: _Script | None = None
    setup: Code | None = None
    stmt: Code | None = None
    params: Grid = {}
    # False gives it only its own `params`, which is the one way to leave unset what the benchmark sets.
    inherit_params: bool = True
    env: Env | None = None
    flops: BaselineAmount | None = None
    bytes: BaselineAmount | None = None
    items: BaselineAmount | None = None

    @field_validator("params")
    @classmethod
    def _have_one_value(cls, params: dict[str, Any]) -> dict[str, Any]:
        for name, values in params.items():
            if len(values) != 1:
                raise ValueError(f"{name} needs exactly one value, since there is one baseline to a result")
        return params

    def over(self, inherited: dict[str, Any]) -> "BenchmarkSpec":
        own = self.model_dump(exclude_none=True, exclude={"params", "inherit_params"})
        own |= {name: None for name in WORK_FIELDS if own.get(name) == ""}
        kind = next((kind for kind in _KINDS if getattr(self, kind)), None)
        other_kinds = [name for other, names in _KINDS.items() if kind and other != kind for name in names]
        left_out = (*other_kinds, *self._others_work(inherited), "latency_limit", "against")
        fields = {name: value for name, value in inherited.items() if name not in left_out}
        params = inherited["params"] | self.params if self.inherit_params else self.params
        return BenchmarkSpec.model_validate(fields | own | {"params": params})

    def _others_work(self, inherited: dict[str, Any]) -> list[str]:
        """Names the declared work that may hold only for the benchmark, and would give a wrong rate."""
        is_another_model = inherited["model"] and (
            self.stmt
            or self.script
            or any(getattr(self, name) not in (None, inherited[name]) for name in ("model", "mode"))
        )
        has_other_params = self.params or self.script or not self.inherit_params
        return [
            name
            for name in WORK_FIELDS
            if (is_another_model and name != "items") or (has_other_params and is_constant(inherited[name]))
        ]


class Implementation(Against):
    """An entry of a list in `against`, which is ranked with the benchmark and the other entries."""

    name: Name | None = None

    def description(self) -> str:
        """Says in one line what it changes, for lack of a name."""
        settings = {name: values[0] for name, values in self.params.items()} | (self.env or {})
        parts = [self.model, self.mode, self.script and self.script.command({})]
        parts += (self.stmt or "").strip().splitlines()[-1:]
        parts += [
            f"{name}={value if isinstance(value, str) else canonical_json(value)}"
            for name, value in settings.items()
        ]
        text = "".join(filter(str.isprintable, ", ".join(part.strip() for part in parts if part))).strip()
        return text if len(text) <= _LONGEST_DERIVED_NAME else text[: _LONGEST_DERIVED_NAME - 1] + "…"


_ONE_BASELINE, _IMPLEMENTATIONS = TypeAdapter(Against), TypeAdapter(list[Implementation])


def _named(benchmark: str, entries: Sequence[Implementation]) -> list[Implementation]:
    """Names each entry that has no name: by what it changes, or by its number if that is ambiguous."""
    names = [entry.name or entry.description() for entry in entries]
    taken, named = [benchmark, *names], []
    for number, (entry, name) in enumerate(zip(entries, names, strict=True), 1):
        if not entry.name and (not name or taken.count(name) > 1):
            name = f"baseline {number}"
            while name in taken:
                name += "'"
        named.append(entry.model_copy(update={"name": name}))
    return named


class BenchmarkSpec(Spec):
    name: Name
    model: Annotated[str, StringConstraints(strip_whitespace=True, max_length=1_000)] | None = None
    mode: Mode = "inference"
    pretrained: bool = False
    script: _Script | None = None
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
            _check_parameter(name, values)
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
    def _is_one_or_a_list(cls, against: Any, info: ValidationInfo) -> Against | list[Implementation]:
        """Chooses the type here, since a union would report each mistake once for each of its members."""
        if not isinstance(against, list):
            return _ONE_BASELINE.validate_python(against, context=info.context)
        if not 0 < len(against) <= MAX_BASELINES:
            raise ValueError(f"must list from 1 to {MAX_BASELINES} implementations")
        return _IMPLEMENTATIONS.validate_python(against, context=info.context)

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
        return _named(self.name, self.against) if isinstance(self.against, list) else []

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

    def expanded_size(self) -> tuple[int, int]:
        """Returns the characters of settings, and of code, over all of its combinations and baselines."""
        count = math.prod(map(len, self.params.values()))
        settings = code = 0
        for side in (self, *self.baselines()):
            # A baseline may have one value where the grid has many, and still gets a result for each.
            repeats = count // math.prod(map(len, side.params.values()))
            others = canonical_json([side.name, side.options(), side.env])
            settings += repeats * job_size.of_grid(side.params) + count * len(others)
            code += count * len(side.setup + (side.stmt or "") + ((side.script and side.script.code) or ""))
        return settings, code

    def baselines(self) -> list["BenchmarkSpec"]:
        return [against.over(dict(self)) for against in self.entries_against()]

    def entries_against(self) -> Sequence[Against]:
        return [self.against] if isinstance(self.against, Against) else self.implementations

    def cases(self) -> list["Case"]:
        """All combinations share the baselines, each of which has a copy of the grid."""
        baselines = self.baselines()
        return [Case.of(self, params, baselines) for params in self.combinations()]

    def combinations(self) -> Iterator[dict[str, JsonValue]]:
        for values in itertools.product(*self.params.values()):
            yield dict(zip(self.params, values, strict=True))


class SuiteBenchmark(BenchmarkSpec):
    """A `@benchmark` function, a pytest-benchmark test or a listed script, as a worker found it.

    A function's `params` are the labels of its values.
    """

    stmt: Code | None = None
    file: str
    # Empty for a script, and FILE::NAME for a test.
    function: str
    line: int

    @classmethod
    def of_script(cls, listed: SuiteScript, file: str) -> Self:
        settings = listed.model_dump(exclude=set(Script.model_fields))
        script = listed.model_dump(include=set(Script.model_fields))
        place = {"file": file, "function": "", "line": 1}
        return cls.model_validate(settings | place | {"name": listed.benchmark_name, "script": script})

    @property
    def is_a_test(self) -> bool:
        return "::" in self.function

    @property
    def runs_unstored_code(self) -> bool:
        return False

    @property
    def may_not_fit(self) -> bool:
        """A suite is a gate, and a commit that no longer fits must not pass it."""
        return False

    def options(self) -> dict[str, JsonValue]:
        # Two files may each have a `forward`.
        return super().options() | {"file": self.file}


def check_listed_scripts(scripts: list[SuiteScript]) -> list[SuiteScript]:
    """Applies a benchmark's rules now, so that a mistake does not wait for a worker."""
    for listed in scripts:
        try:
            SuiteBenchmark.of_script(listed, listed.program)
        except ValidationError as error:
            raise ValueError(f"in {listed.benchmark_name}, {_first_problem(error)}") from None
    return scripts


def _first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{first['loc'][0]} {first['msg'].removeprefix('Value error, ')}"


def _check_parameter(name: str, values: list[Any]) -> None:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f"{name!r} becomes a variable, so it must be a Python name")
    if name in ("torch", "device"):
        raise ValueError(f"{name!r} is already in scope; choose another name")
    if not values:
        raise ValueError(f"{name} needs at least one value")
    try:
        json.dumps(values, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise ValueError(f"{name} must hold finite numbers and valid text") from None
    if len(set(map(canonical_json, values))) < len(values):
        raise ValueError(f"{name} has the same value twice")


def _check_baseline(against: Against, info: ValidationInfo) -> None:
    try:
        baseline = against.over(info.data)
    except ValidationError as error:
        raise ValueError(_first_problem(error)) from None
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


def check_grid_size(combinations: int) -> None:
    if combinations > MAX_COMBINATIONS:
        raise ValueError(
            f"{f'{combinations:,}' if combinations < 10**18 else 'so many'} combinations are more than "
            f"the limit of {MAX_COMBINATIONS:,} a job"
        )


@dataclass(frozen=True)
class Case:
    """One combination of one benchmark's parameters. It gives one result."""

    benchmark: BenchmarkSpec
    params: dict[str, JsonValue]
    baseline: "Case | None" = None
    # The other implementations, if `against` is a list. Each one's benchmark has its name.
    baselines: "tuple[Case, ...]" = ()

    @classmethod
    def of(
        cls,
        benchmark: BenchmarkSpec,
        params: dict[str, JsonValue],
        baselines: Sequence[BenchmarkSpec] | None = None,
    ) -> Self:
        """`baselines` are the benchmark's, if they are already at hand."""
        others = []
        for against, baseline in zip(
            benchmark.entries_against(), baselines or benchmark.baselines(), strict=True
        ):
            own = {name: values[0] for name, values in against.params.items()}
            others.append(cls(baseline, params | own if against.inherit_params else own))
        if isinstance(benchmark.against, Against):
            return cls(benchmark, params, others[0])
        return cls(benchmark, params, baselines=tuple(others))

    def identity(self) -> str:
        """Equal for cases that measure the same thing."""
        benchmark = self.benchmark
        return canonical_json([benchmark.name, self.params, benchmark.options(), benchmark.env])
