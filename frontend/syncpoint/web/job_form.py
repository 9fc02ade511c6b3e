"""Between the submit form's fields and a job."""

from collections.abc import Callable
from typing import Any, Self

from pydantic import BaseModel

from syncpoint.contract.models import MODEL_PARAMS, check_model_params
from syncpoint.contract.parsing import InvalidInputError, validate_job
from syncpoint.contract.spec import Against, BenchmarkSpec, Case, JobSpec
from syncpoint.measure import pasted
from syncpoint.report.units import value_text
from syncpoint.web import grid_text

_NO_VARIABLES = "none"
# What a model has when they are left out. A baseline must say so, or it would inherit the fix.
_MODEL_DEFAULTS: dict[str, Any] = {"batch": 1, "dtype": "float32", "compile": False}


class FormError(Exception):
    def __init__(self, by_field: dict[str, str]) -> None:
        self.by_field = {field: message.rstrip(".") + "." for field, message in by_field.items()}


class JobForm(BaseModel):
    """Every field is text, so that whatever was typed can be shown again."""

    project: str = ""
    name: str = ""
    kind: str = "snippet"
    setup: str = ""
    stmt: str = ""
    params: str = ""
    model: str = ""
    mode: str = "inference"
    pretrained: str = ""
    batch: str = ""
    size: str = ""
    tokens: str = ""
    dtype: list[str] = []
    compile: list[str] = []
    env: str = ""
    l2: str = "warm"
    diagnose: str = "True"
    budget: str = ""
    timeout: str = ""
    seed: str = ""
    branch: str = ""
    commit: str = ""
    device: str = ""
    worker: str = ""
    track: str = "True"
    compare: str = ""
    against_setup: str = ""
    against_stmt: str = ""
    against_model: str = ""
    against_params: str = ""
    against_env: str = ""

    @classmethod
    def from_spec(cls, job: JobSpec, benchmark: BenchmarkSpec) -> Self:
        """Without the commit, since edited code is no longer that commit's."""
        given = job.model_dump(
            include={"project", "branch", "timeout", "device", "worker", "track"}, exclude_defaults=True
        )
        given |= benchmark.model_dump(exclude={"params", "env", "against"}, exclude_defaults=True)
        fields: dict[str, Any] = {name: _text(value) for name, value in given.items()}
        fields["env"] = grid_text.write_env(benchmark.env)
        if against := benchmark.against:
            fields |= {f"against_{name}": getattr(against, name) or "" for name in ("setup", "stmt", "model")}
            fields |= {"compare": "True", "against_params": grid_text.write_params(against.params)}
            if against.env is not None:
                fields["against_env"] = grid_text.write_env(against.env) or _NO_VARIABLES
        if not benchmark.model:
            return cls(**fields, params=grid_text.write_params(benchmark.params))
        for name, values in benchmark.params.items():
            ticked = name in ("dtype", "compile")
            fields[name] = list(map(value_text, values)) if ticked else grid_text.write_values(values)
        return cls(**fields, kind="model")

    @classmethod
    def for_a_fix(cls, job: JobSpec, case: Case) -> Self:
        """One combination, against itself as it was."""
        original = case.benchmark
        as_it_was = original.model_dump(include={"model", "setup", "stmt", "env"})
        params = {name: [value] for name, value in case.params.items()}
        if original.model:
            as_it_was["params"] = _MODEL_DEFAULTS | params
        benchmark = original.model_copy(update={"params": params, "against": Against(**as_it_was)})
        return cls.from_spec(job.model_copy(update={"track": False}), benchmark)

    def to_spec(self) -> JobSpec:
        errors: dict[str, str] = {}

        def read(field: str, reader: Callable[[str], Any]) -> Any:
            text = getattr(self, field)
            try:
                return reader((text if isinstance(text, str) else ", ".join(text)).replace("\r\n", "\n"))
            except ValueError as error:
                errors[field] = _sentence(str(error))
                return None

        benchmark = self._filled("l2", "diagnose", "budget", "seed") | {
            "name": self.name,
            "env": read("env", grid_text.read_env),
        }
        if self.kind == "model":
            params = {
                name: read(name, self._model_values(name)) for name in MODEL_PARAMS if self._applies(name)
            }
            benchmark |= {"model": self.model, "mode": self.mode, "pretrained": bool(self.pretrained)}
            benchmark["params"] = {name: values for name, values in params.items() if values}
        else:
            benchmark |= {name: read(name, _checked_code) for name in ("setup", "stmt")}
            benchmark["params"] = read("params", grid_text.read_params)
        if self.compare:
            readers: dict[str, Callable[[str], Any]] = {
                "params": grid_text.read_params,
                "env": _baselines_env,
            }
            readers |= (
                {"model": str.strip}
                if self.kind == "model"
                else dict.fromkeys(("setup", "stmt"), _checked_code)
            )
            benchmark["against"] = {
                name: read(f"against_{name}", reader)
                for name, reader in readers.items()
                if self._filled(f"against_{name}")
            }
        job = self._filled("branch", "commit", "timeout", "worker", "track") | {
            "project": self.project,
            "benchmarks": [benchmark],
        }
        if devices := [device for device in map(str.strip, self.device.split(",")) if device]:
            job |= {"devices": devices} if len(devices) > 1 else {"device": devices[0]}
        try:
            spec = validate_job(job)
        except InvalidInputError as invalid:
            for error in invalid.fields:
                field = (
                    error.field.removeprefix("benchmarks[0].")
                    .replace("against.", "against_")
                    .partition(".")[0]
                )
                field = {"against": "compare", "devices": "device"}.get(field.partition("[")[0], field)
                shown_at = "batch" if field == "params" and self.kind == "model" else field
                errors.setdefault(shown_at, _sentence(error.message))
        if errors:
            raise FormError(errors)
        return spec

    def _filled(self, *fields: str) -> dict[str, Any]:
        return {field: text for field in fields if (text := getattr(self, field).strip())}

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
    if message.startswith(("is ", "must ", "should ", "has ", "applies ", "cannot set", "cannot be")):
        return f"This {message}"
    return (
        message[0].upper() + message[1:] if message.startswith(("line ", "cannot ", "values ")) else message
    )


def _baselines_env(text: str) -> dict[str, str]:
    return {} if text.strip().lower() == _NO_VARIABLES else grid_text.read_env(text)


def _checked_code(code: str) -> str:
    if problem := syntax_problem(code, is_pasted=True):
        raise ValueError(problem)
    return code


def syntax_problem(code: str, is_pasted: bool = False) -> str | None:
    try:
        compile(pasted.parse(code, "<form>")[0] if is_pasted else code, "<form>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return f"Syntax error on line {error.lineno or 1}: {error.msg}"
    except (RecursionError, MemoryError, ValueError):
        return "This is nested too deeply, or is not text"
    return None
