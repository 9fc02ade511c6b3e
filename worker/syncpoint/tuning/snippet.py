"""Rewrites a snippet with the changes' lines. A trial runs the same text that is handed back."""

import ast
import dis
import itertools
import re
from typing import Any

from syncpoint.measure.workloads import overrides
from syncpoint.protocol.tuning import Made, Survey
from syncpoint.snippets import pasted
from syncpoint.snippets.pasted import SETUP_NAME, STMT_NAME
from syncpoint.tuning.program import Program, indented, paragraphs


class SnippetProgram(Program):
    def __init__(self, survey: Survey, setup: str, stmt: str, params: dict[str, Any], device: str) -> None:
        super().__init__(survey, "At the end of the set-up")
        self._params, self._device = params, device
        self._texts = {
            name: pasted.parse(code, name)[1] for name, code in ((SETUP_NAME, setup), (STMT_NAME, stmt))
        }
        self._texts[STMT_NAME] = _fit_to_indent(self._texts[STMT_NAME])
        # Each call starts with the set-up's value of a tensor that it replaces, which a function would not.
        self._restored = [
            name
            for name in _assigned(self._texts[STMT_NAME])
            if any(re.match(rf"{name}\b", path) for path in survey.replaced)
        ]
        self.can_wrap_call = not self._restored

    @property
    def can_enclose_forward(self) -> bool:
        return not self._survey.has_backward or bool(_forward_lines(self._texts[STMT_NAME]))

    def can_pass_arguments(self, made: Made) -> bool:
        return made.site.file in self._texts and bool(_call_of(made, self._texts[made.site.file]))

    def caveats(self) -> list[str]:
        return [
            f"Each timed call started with the set-up's `{name}`, which in plain Python carries over."
            for name in self._restored
        ]

    def texts(self) -> tuple[str, str]:
        """Returns the set-up and the statements, which need nothing in scope."""
        texts = dict(self._texts)
        # From the last line upwards, since an edit can move those below it.
        for made, values in sorted(self._arguments, key=lambda one: -one[0].site.line):
            texts[made.site.file] = _with_arguments(texts[made.site.file], made, values)
        given = self._given(texts)
        stmt = texts[STMT_NAME].strip("\n")
        if self._contexts:
            lines = stmt.split("\n")
            count = _forward_lines(stmt) if self._survey.has_backward else len(lines)
            heading = f"with {', '.join(self._contexts)}:"
            stmt = "\n".join([heading, indented("\n".join(lines[:count])), *lines[count:]])
        wrapping = ""
        if self._wrappers:
            words = set(re.findall(r"(?<![.\w])\w+", f"{given} {texts[SETUP_NAME]} {stmt}"))
            name = next(one for n in itertools.count() if (one := f"step{'_' * n}") not in words)
            wrapped = "\n".join(f"{name} = {wrapper.format(call=name)}" for wrapper in self._wrappers)
            # The set-up's loss would keep its autograd graph, and with it a stream that cannot be captured.
            stmt = "".join(f"{one} = None\n" for one in self._survey.overwritten) + stmt
            wrapping, stmt = paragraphs(_as_function(name, stmt), wrapped), f"{name}()"
        future = "\n".join(re.findall(_FUTURE, texts[SETUP_NAME]))
        models = "\n".join(self._lines_for(model) for model in self._survey.models)
        own = re.sub(_FUTURE, "", texts[SETUP_NAME])
        added = paragraphs(*self._definitions, "\n".join(filter(None, [*self._settings, models])), wrapping)
        return paragraphs(future, given, own, added) + "\n", stmt + "\n"

    def _given(self, texts: dict[str, str]) -> str:
        """Returns the lines that stand for what Syncpoint puts in scope, and keeps a parameter's value."""
        lines = ["import torch", f'device = torch.device("{self._device}")']
        trees = {name: ast.parse(text) for name, text in texts.items()}
        for name, value in self._params.items():
            is_replaced = bool(overrides.protect(name, trees))
            lines.append(f"{name} = {overrides.GIVEN_PREFIX + name + ' = ' if is_replaced else ''}{value!r}")
            if is_replaced:
                texts.update({part: ast.unparse(tree) for part, tree in trees.items()})
        return "\n".join(lines)


_FUTURE = r"(?m)^from __future__ import .*$"


def _call_of(made: Made, text: str) -> ast.Call | None:
    """Returns the constructor's call, unless it goes by another name or unpacks its arguments."""
    for node in ast.walk(ast.parse(text)):
        match node:
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name == made.site.class_name:
                is_plain = all(one.arg for one in node.keywords)
                if is_plain and node.lineno <= made.site.line <= (node.end_lineno or 0):
                    return node
    return None


def _with_arguments(text: str, made: Made, values: dict[str, bool | int]) -> str:
    call = _call_of(made, text)
    assert call and call.end_lineno and call.end_col_offset
    replaced = {*values, *(["foreach"] if "fused" in values else [])}
    call.keywords = [one for one in call.keywords if one.arg not in replaced]
    call.keywords += [ast.keyword(name, ast.Constant(value)) for name, value in values.items()]
    start = _offset(text, call.lineno, call.col_offset)
    end = _offset(text, call.end_lineno, call.end_col_offset)
    return text[:start] + ast.unparse(call) + text[end:]


def _offset(text: str, line: int, byte: int) -> int:
    *earlier, own = text.split("\n")[:line]
    return sum(len(one) + 1 for one in earlier) + len(own.encode()[:byte].decode())


def _forward_lines(stmt: str) -> int:
    """Counts the lines before a plain `loss.backward()`, if that is the only backward pass."""
    if len(re.findall(r"\bbackward\(|\bgrad\(", stmt)) == 1:
        for statement in ast.parse(stmt).body[1:]:
            match statement:
                case ast.Expr(ast.Call(ast.Attribute(ast.Name(), "backward")), col_offset=0):
                    return statement.lineno - 1
    return 0


def _fit_to_indent(stmt: str) -> str:
    """Writes the statements anew if they have a string of several lines, or an annotated variable.

    Indenting would change the first, and a function's globals cannot have the second.
    """
    tree = ast.parse(stmt)
    nodes = list(ast.walk(tree))
    strings = (one for one in nodes if isinstance(one, ast.Constant | ast.JoinedStr))
    if all(one.lineno == one.end_lineno for one in strings) and not any(
        isinstance(one, ast.AnnAssign) for one in nodes
    ):
        return stmt
    return ast.unparse(ast.fix_missing_locations(_WithoutAnnotations().visit(tree)))


class _WithoutAnnotations(ast.NodeTransformer):
    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        return ast.Assign([node.target], node.value) if node.value else ast.Pass()

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt:
        """A dataclass needs its own."""
        return node


def _assigned(stmt: str) -> list[str]:
    steps = dis.get_instructions(compile(stmt, STMT_NAME, "exec", dont_inherit=True))
    return list(dict.fromkeys(step.argval for step in steps if step.opname in ("STORE_NAME", "STORE_GLOBAL")))


def _as_function(name: str, stmt: str) -> str:
    """Its variables stay global, and it returns the value of the last statement."""
    assigned, last = _assigned(stmt), ast.parse(stmt).body[-1]
    while isinstance(last, ast.With):
        last = last.body[-1]
    if isinstance(last, ast.Expr):
        start = _offset(stmt, last.lineno, last.col_offset)
        stmt = f"{stmt[:start]}return {stmt[start:]}"
    return f"def {name}():\n" + indented(f"global {', '.join(assigned)}\n{stmt}" if assigned else stmt)
