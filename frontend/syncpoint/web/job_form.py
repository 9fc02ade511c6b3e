"""Converts between the submit form's fields and a job."""

import builtins
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, Field, create_model

from syncpoint.contract.benchmark import MAX_BASELINES
from syncpoint.contract.gate import Thresholds
from syncpoint.contract.models import MODEL_PARAMS, check_model_params
from syncpoint.contract.parsing import InvalidInputError, validate_job
from syncpoint.contract.script import PASTED_FILE
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.work import WORK_FIELDS
from syncpoint.report.units import value_text
from syncpoint.snippets import pasted
from syncpoint.web import grid_text, script_fields

# A baseline's empty field means "the same as the benchmark's", so this word says that there is none.
_NONE = "none"
# The fields with one value, which the job's own validation reads from its text.
_JOB_FIELDS = ("branch", "commit", "commit_time", "pull_request", "repository", "timeout", "worker", "track")
_BENCHMARK_FIELDS = (
    *("l2", "diagnose", "budget", "seed", "compare_budget", "rtol", "atol", "check_outputs"),
    *("tune", "tune_budget", "latency_limit"),
)
_TICKED_PARAMS = ("dtype", "compile", "channels_last")
# Each baseline has these fields, under one of the prefixes. An empty kind is the same as the benchmark's.
_BASELINE_FIELDS = dict.fromkeys(
    [
        *("name", "kind", "setup", "stmt", "model", "mode", "pretrained", "params", "env", *WORK_FIELDS),
        *(f"script_{name}" for name in script_fields.NAMES),
    ],
    "",
) | {"inherit_params": "True"}
_PREFIXES = ("against_", *(f"against{number}_" for number in range(2, MAX_BASELINES + 1)))


class FormError(Exception):
    def __init__(self, by_field: dict[str, str]) -> None:
        self.by_field = {field: message.rstrip(".") + "." for field, message in by_field.items()}


if TYPE_CHECKING:
    _RepeatedFields = BaseModel
else:
    _RepeatedFields = create_model(
        "RepeatedFields",
        **{f"thresholds_{name}": (str, "") for name in Thresholds.model_fields},
        **{prefix + name: (str, text) for prefix in _PREFIXES for name, text in _BASELINE_FIELDS.items()},
    )


class JobForm(_RepeatedFields):
    """Keeps every field as text, so that whatever was typed can be shown again."""

    # The id of the job that filled the form. It is hidden, and not a part of the spec.
    parent: str = ""
    project: str = ""
    name: str = ""
    kind: str = "snippet"
    setup: str = ""
    stmt: str = ""
    script_code: str = ""
    script_file: str = ""
    script_args: str = ""
    script_step: str = ""
    script_steps: str = ""
    params: str = ""
    model: str = ""
    mode: str = "inference"
    pretrained: str = ""
    batch: str = ""
    size: str = ""
    tokens: str = ""
    dtype: list[str] = Field(default_factory=list)
    compile: list[str] = Field(default_factory=list)
    channels_last: list[str] = Field(default_factory=list)
    flops: str = ""
    bytes: str = ""
    items: str = ""
    env: str = ""
    l2: str = "warm"
    diagnose: str = "True"
    budget: str = ""
    timeout: str = ""
    seed: str = ""
    branch: str = ""
    commit: str = ""
    commit_time: str = ""
    pull_request: str = ""
    repository: str = ""
    device: str = ""
    worker: str = ""
    track: str = "True"
    compare: str = ""
    # The length of the list in `against`, or empty for a single baseline. It is hidden.
    against_count: str = ""
    rank_by: str = ""
    latency_limit: str = ""
    allow_stalls: str = ""
    compare_budget: str = ""
    rtol: str = ""
    atol: str = ""
    check_outputs: str = ""
    tune: str = ""
    tune_budget: str = ""
    tune_without: str = ""

    @classmethod
    def of(cls, job: JobSpec, parent: str = "") -> Self:
        """Returns the form that `to_spec` turns back into this job of one benchmark."""
        document: dict[str, Any] = job.document()
        [benchmark] = document.pop("benchmarks")
        against, params = benchmark.pop("against", None), benchmark.pop("params", {})
        given = document | benchmark | _prefixed("thresholds", benchmark.get("thresholds", {}))
        given["parent"] = parent
        if script := benchmark.get("script"):
            given |= {"kind": "script"} | _prefixed("script", script_fields.written(script))
        if devices := document.get("devices"):
            given["device"] = ", ".join(devices)
        given["env"] = grid_text.write_env(benchmark.get("env", {}))
        given["allow_stalls"] = "\n".join(benchmark.get("allow_stalls", []))
        given["tune_without"] = ", ".join(benchmark.get("tune_without", []))
        if against is not None:
            given |= {"compare": True, "against_count": len(against) if isinstance(against, list) else ""}
            for prefix, one in zip(
                _PREFIXES, against if isinstance(against, list) else [against], strict=False
            ):
                given |= _prefixed(prefix.rstrip("_"), _baselines_fields(one))
        fields: dict[str, Any] = {name: _text(given[name]) for name in given.keys() & cls.model_fields}
        if "model" not in benchmark:
            return cls(**fields, params=grid_text.write_params(params))
        for name, values in params.items():
            ticked = name in _TICKED_PARAMS
            fields[name] = list(map(value_text, values)) if ticked else grid_text.write_values(values)
        return cls(**fields, kind="model")

    @property
    def is_a_ranking(self) -> bool:
        return self.against_count in map(str, range(1, MAX_BASELINES + 1))

    @property
    def baselines(self) -> tuple[str, ...]:
        """Returns the prefix of each baseline's fields."""
        return _PREFIXES[: int(self.against_count) if self.is_a_ranking else 1]

    @property
    def has_room(self) -> bool:
        return len(self.baselines) < MAX_BASELINES

    def with_another_baseline(self) -> Self:
        count = len(self.baselines) + self.has_room
        return self.model_copy(update={"compare": "True", "against_count": str(count)})

    def without_baseline(self, removed: str) -> Self:
        """Takes its prefix. The later ones move up, and the last one left is compared and not ranked."""
        kept = [prefix for prefix in self.baselines if prefix != removed]
        fields = {prefix + name: text for prefix in _PREFIXES for name, text in _BASELINE_FIELDS.items()}
        for new, old in zip(_PREFIXES, kept, strict=False):
            fields |= {new + name: getattr(self, old + name) for name in _BASELINE_FIELDS}
        fields["against_count"] = str(len(kept)) if len(kept) > 1 else ""
        return self.model_copy(update=fields | ({} if kept else {"compare": ""}))

    def with_upload(self, name: str, content: builtins.bytes) -> Self:
        """Puts an uploaded script in place of the pasted one, so that an error shows it with its line."""
        try:
            code = script_fields.of_upload(name, content)
        except ValueError as error:
            raise FormError({"script_upload": _sentence(str(error))}) from None
        file = self.script_file.strip() or re.split(r"[/\\]", name)[-1]
        return self.model_copy(update={"script_code": code, "script_file": file})

    def to_spec(self) -> JobSpec:
        errors: dict[str, str] = {}
        job = self._filled(*_JOB_FIELDS) | {"project": self.project, "benchmarks": [self._benchmark(errors)]}
        if devices := [device for device in map(str.strip, self.device.split(",")) if device]:
            job |= {"devices": devices} if len(devices) > 1 else {"device": devices[0]}
        try:
            spec = validate_job(job)
        except InvalidInputError as invalid:
            for error in invalid.fields:
                field = self._field_at(error.field)
                if not (field.endswith("script_file") and field.replace("_file", "_code") in errors):
                    errors.setdefault(field, _sentence(error.message))
        if errors:
            raise FormError(errors)
        return spec

    def _benchmark(self, errors: dict[str, str]) -> dict[str, Any]:
        benchmark = self._filled(*_BENCHMARK_FIELDS, *WORK_FIELDS) | {
            "name": self.name,
            "env": self._read("env", grid_text.read_env, errors),
            "thresholds": self._filled(*Thresholds.model_fields, prefix="thresholds_"),
            "allow_stalls": [line for line in self.allow_stalls.split("\n") if line.strip()],
            "tune_without": self.tune_without.replace(",", " ").split(),
        }
        if self.compare:
            baselines = [self._baseline(prefix, errors) for prefix in self.baselines]
            benchmark |= self._filled("rank_by") | {
                "against": baselines if self.is_a_ranking else baselines[0]
            }
        if self.kind == "script":
            script = self._script("script_", errors)
            program = (script.get("module") or script.get("file") or "").rpartition("/")[2]
            name = self.name.strip() or program[-200:] or PASTED_FILE
            params = self._read("params", grid_text.read_params, errors)
            return benchmark | {"name": name, "script": script, "params": params}
        if self.kind != "model":
            code = {name: self._read(name, _checked_code, errors) for name in ("setup", "stmt")}
            return benchmark | code | {"params": self._read("params", grid_text.read_params, errors)}
        names = filter(self._applies, MODEL_PARAMS)
        params = {name: self._read(name, self._model_values(name), errors) for name in names}
        return benchmark | {
            "model": self.model,
            "mode": self.mode,
            "pretrained": bool(self.pretrained),
            "params": {name: values for name, values in params.items() if values},
        }

    def _baseline(self, prefix: str, errors: dict[str, str]) -> dict[str, Any]:
        readers: dict[str, Callable[[str], Any]] = {
            "params": grid_text.read_params,
            "inherit_params": str.strip,
            **dict.fromkeys(WORK_FIELDS, lambda text: "" if _says_none(text) else text),
            "env": lambda text: {} if _says_none(text) else grid_text.read_env(text),
        }
        readers |= {"name": str.strip} if self.is_a_ranking else {}
        kind = getattr(self, f"{prefix}kind") or self.kind
        if kind == "model":
            readers |= dict.fromkeys(("model", "mode", "pretrained"), str.strip)
        elif kind != "script":
            readers |= {"setup": lambda text: "" if _says_none(text) else _checked_code(text)}
            readers |= {"stmt": _checked_code}
        filled = self._filled(*readers, prefix=prefix)
        baseline = {name: self._read(prefix + name, readers[name], errors) for name in filled}
        if kind == "script":
            if kind != self.kind or self._filled(*script_fields.NAMES, prefix=f"{prefix}script_"):
                baseline["script"] = self._script(f"{prefix}script_", errors)
        elif kind != self.kind and (needed := "model" if kind == "model" else "stmt") not in filled:
            errors[prefix + needed] = "This is required when the two sides are of different kinds"
        return baseline

    def _script(self, prefix: str, errors: dict[str, str]) -> dict[str, Any]:
        """A baseline's script takes the benchmark's value for each field that it leaves empty."""
        readers: dict[str, Callable[[str], Any]] = {"code": _script_code, "args": script_fields.arguments}
        is_baseline, fields = prefix != "script_", {}
        for name in script_fields.NAMES:
            field = prefix + name
            if is_baseline and _says_none(getattr(self, field)):
                continue
            if self.kind == "script" and not self._filled(field):
                field = f"script_{name}"
            if self._filled(field):
                fields[name] = self._read(field, readers.get(name, str.strip), errors)
        if not fields.keys() & {"code", "file"}:
            errors[f"{prefix}code"] = "This is required: paste the script, or choose its file"
        return script_fields.document(fields)

    def _read(self, field: str, reader: Callable[[str], Any], errors: dict[str, str]) -> Any:
        text = getattr(self, field)
        try:
            return reader((text if isinstance(text, str) else ", ".join(text)).replace("\r\n", "\n"))
        except ValueError as error:
            errors[field] = _sentence(str(error))
            return None

    def _filled(self, *names: str, prefix: str = "") -> dict[str, Any]:
        return {name: text for name in names if (text := getattr(self, prefix + name).strip())}

    def _field_at(self, path: str) -> str:
        """Names the field for an error about a part of a job, such as benchmarks[0].thresholds.wall."""
        field, *rest = re.split(r"[.\[]", path.removeprefix("benchmarks[0]."))
        prefix, parts = ("against_", rest) if field == "against" else ("", [field, *rest])
        if prefix and rest and rest[0].endswith("]"):
            # What is wrong with an entry as a whole is shown at its top.
            prefix, parts = _PREFIXES[int(rest[0][:-1])], rest[1:] or ["name"]
        if parts[:1] == ["script"]:
            part = parts[1] if parts[1:] and parts[1] in script_fields.NAMES else "file"
            return f"{prefix}script_{part}"
        if prefix and parts:
            return prefix + parts[0]
        if field == "thresholds" and rest:
            return f"{field}_{rest[0]}"
        if field == "params" and self.kind == "model":
            return "batch"
        return {"against": "compare", "devices": "device"}.get(field, field)

    def _applies(self, name: str) -> bool:
        return name != "tokens" or self.mode == "generate"

    @staticmethod
    def _model_values(name: str) -> Callable[[str], list[Any]]:
        def reader(text: str) -> list[Any]:
            values = grid_text.read_values(text)
            check_model_params({name: values}, None)
            if any(values.count(value) > 1 for value in values):
                raise ValueError("has the same value twice")
            return values

        return reader


def _text(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _sentence(message: str) -> str:
    if message.startswith(
        ("is ", "must ", "should ", "has ", "takes ", "applies ", "cannot set", "cannot be")
    ):
        return f"This {message}"
    return (
        message[0].upper() + message[1:]
        if message.startswith(("line ", "cannot ", "values ", "with "))
        else message
    )


def _prefixed(prefix: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {f"{prefix}_{name}": value for name, value in fields.items()}


def _baselines_fields(against: dict[str, Any]) -> dict[str, Any]:
    fields = against | {"params": grid_text.write_params(against.get("params", {}))}
    if against.get("model") or against.get("stmt"):
        fields["kind"] = "model" if against.get("model") else "snippet"
    if script := against.get("script"):
        written = {name: text or _NONE for name, text in script_fields.written(script).items()}
        fields |= {"kind": "script"} | _prefixed("script", written)
    fields |= {name: _NONE for name in ("setup", *WORK_FIELDS) if not str(against.get(name, _NONE)).strip()}
    if "env" in against:
        fields["env"] = grid_text.write_env(against["env"]) or _NONE
    return fields


def _says_none(text: str) -> bool:
    return text.strip().lower() == _NONE


def _checked_code(code: str) -> str:
    if problem := syntax_problem(code, is_pasted=True):
        raise ValueError(problem)
    return code


def _script_code(code: str) -> str:
    return script_fields.code(_checked_code(code))


def syntax_problem(code: str, is_pasted: bool = False) -> str | None:
    try:
        compile(pasted.parse(code, "<form>")[0] if is_pasted else code, "<form>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return f"Syntax error on line {error.lineno or 1}: {error.msg}"
    except (RecursionError, MemoryError, ValueError):
        return "This is nested too deeply, or is not text"
    return None
