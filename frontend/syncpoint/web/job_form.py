"""Between the submit form's fields and a job."""

from collections.abc import Callable
from typing import Any, Self

from pydantic import BaseModel

from syncpoint.contract.models import MODEL_PARAMS, check_model_params
from syncpoint.contract.parsing import InvalidJobError, validate_job
from syncpoint.contract.spec import BenchmarkSpec, JobSpec
from syncpoint.measure import pasted
from syncpoint.report.units import value_text
from syncpoint.web import grid_text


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

    @classmethod
    def from_spec(cls, job: JobSpec, benchmark: BenchmarkSpec) -> Self:
        """Without the commit, since edited code is no longer that commit's."""
        given = job.model_dump(include={"project", "branch", "timeout"}, exclude_defaults=True)
        given |= benchmark.model_dump(exclude={"params", "env"}, exclude_defaults=True)
        fields: dict[str, Any] = {name: _text(value) for name, value in given.items()}
        fields["env"] = grid_text.write_env(benchmark.env)
        if not benchmark.model:
            return cls(**fields, params=grid_text.write_params(benchmark.params))
        for name, values in benchmark.params.items():
            ticked = name in ("dtype", "compile")
            fields[name] = list(map(value_text, values)) if ticked else grid_text.write_values(values)
        return cls(**fields, kind="model")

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
        job = self._filled("branch", "commit", "timeout") | {
            "project": self.project,
            "benchmarks": [benchmark],
        }
        try:
            spec = validate_job(job)
        except InvalidJobError as invalid:
            for error in invalid.fields:
                field = error.field.removeprefix("benchmarks[0].").partition(".")[0]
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


def _checked_code(code: str) -> str:
    try:
        compile(pasted.parse(code, "<form>")[0], "<form>", "exec", dont_inherit=True)
    except SyntaxError as error:
        raise ValueError(f"Syntax error on line {error.lineno or 1}: {error.msg}") from None
    except RecursionError:
        raise ValueError("is nested too deeply") from None
    return code
