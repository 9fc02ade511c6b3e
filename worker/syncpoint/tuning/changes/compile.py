"""Compiles the models, or the whole call if it has none."""

import functools

from syncpoint.tuning.changes import Change, Facts, UnsuitableError
from syncpoint.tuning.program import Program

_MODES = {
    "compile": "",
    "compile_reduce_overhead": ', mode="reduce-overhead"',
    "compile_max_autotune": ', mode="max-autotune-no-cudagraphs"',
}
_RISK = "torch.compile compiles again when a shape or a branch changes."


def offer(facts: Facts) -> list[Change]:
    if facts.survey.is_compiled:
        raise UnsuitableError("The code is compiled already.")
    if not (facts.survey.models or facts.program.can_wrap_call):
        return []
    changes = []
    for name in _MODES if facts.on_gpu else ["compile"]:
        # This mode captures graphs of its own.
        has_graph = name == "compile_reduce_overhead"
        groups = ("compile", "graph") if has_graph else ("compile",)
        apply = functools.partial(_apply, _MODES[name], bool(facts.survey.models))
        changes.append(Change(name, apply, "host" if has_graph else "gpu", "slow", groups=groups, risk=_RISK))
    return changes


def _apply(mode: str, has_models: bool, program: Program) -> None:
    if has_models:
        # Not model.compile(), which a direct call of forward() would bypass.
        program.wrap_forward(f"torch.compile({{forward}}{mode})")
    else:
        program.wrap_call(f"torch.compile({{call}}{mode})")
