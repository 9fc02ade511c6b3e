"""Defines what a benchmark is compared with: one baseline, or several implementations to rank."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, field_validator

from syncpoint.contract.fields import Code, Env, Grid, Name, Spec, canonical_json
from syncpoint.contract.models import Mode
from syncpoint.contract.script import Script
from syncpoint.contract.script_text import as_utf8
from syncpoint.contract.work import WORK_FIELDS, BaselineAmount, is_constant

# The ways to say what is timed, each with the fields that belong to it alone.
_KINDS = {"model": ("model", "mode", "pretrained"), "script": ("script",), "stmt": ("setup", "stmt")}
_LONGEST_DERIVED_NAME = 60
Utf8Script = Annotated[Script, AfterValidator(as_utf8)]


class Against(Spec):
    """A baseline. It inherits what it omits, and each of its parameters has one value."""

    model: str | None = None
    mode: Mode | None = None
    pretrained: bool | None = None
    script: Utf8Script | None = None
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

    def over(self, inherited: dict[str, Any]) -> dict[str, Any]:
        """Returns the fields of the benchmark that this baseline makes of the given one."""
        own = self.model_dump(exclude_none=True, exclude={"params", "inherit_params"})
        own |= {name: None for name in WORK_FIELDS if own.get(name) == ""}
        kind = next((kind for kind in _KINDS if getattr(self, kind)), None)
        other_kinds = [name for other, names in _KINDS.items() if kind and other != kind for name in names]
        left_out = (*other_kinds, *self._others_work(inherited), "latency_limit", "against")
        fields = {name: value for name, value in inherited.items() if name not in left_out}
        params = inherited["params"] | self.params if self.inherit_params else self.params
        return fields | own | {"params": params}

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


def named(benchmark: str, entries: Sequence[Implementation]) -> list[Implementation]:
    """Names each entry that has no name: by what it changes, or by its number if that is ambiguous."""
    names = [entry.name or entry.description() for entry in entries]
    taken, found = [benchmark, *names], []
    for number, (entry, name) in enumerate(zip(entries, names, strict=True), 1):
        if not entry.name and (not name or taken.count(name) > 1):
            name = f"baseline {number}"
            while name in taken:
                name += "'"
        found.append(entry.model_copy(update={"name": name}))
    return found
