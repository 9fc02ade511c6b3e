"""Tells which files have pytest-benchmark tests, without importing any.

Asking pytest would run every test file of a repository, at seconds each, and fail on any that is broken.
This errs towards too many files, since pytest has the last word on each.
"""

import ast
import fnmatch
import functools
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

FIXTURES = ("benchmark", "benchmark_weave")
TEST_FILES = ("test_*.py", "*_test.py")
SETTINGS_FILES = (
    *("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"),
    *("pyproject.toml", "tox.ini", "setup.cfg"),
)


class _Definition(NamedTuple):
    """A fixture, a test, or what has or makes tests. It leads to `benchmark` if any of its needs does."""

    name: str
    needs: set[str]
    is_autouse: bool = False


class Search:
    def __init__(self, paths: Iterable[str], read: Callable[[str], bytes]) -> None:
        """Takes a repository's files, relative to its root. `read` gives nothing for one that is absent."""
        self._paths, self._read = set(paths), read
        self.text = functools.cache(lambda file: read(file).decode(errors="replace"))
        self._definitions = functools.cache(self._parse)

    def is_collected(self, file: str) -> bool:
        """Says whether pytest, given the file's folder, would find a benchmark in it."""
        patterns = (*TEST_FILES, *self._setting("python_files", file))
        is_named_so = file.endswith(".py") and any(map(PurePosixPath(file).match, patterns))
        return is_named_so and self.has_benchmarks(file)

    def has_benchmarks(self, file: str) -> bool:
        """Says whether pytest, given the file itself, would find a benchmark in it."""
        conftests = (str(folder / "conftest.py") for folder in PurePosixPath(file).parents)
        autouse = [one for conftest in conftests for one in self._definitions(conftest) if one.is_autouse]
        needs = _all_needs([*self._definitions(file), *autouse])
        # The first test spares a repository with no tests the reading of all its files.
        return bool(needs and needs & self._leading_to_fixture)

    @functools.cached_property
    def _leading_to_fixture(self) -> set[str]:
        """Returns the names of all that uses the fixture, however indirectly."""
        found, latest = set(FIXTURES), set(FIXTURES)
        files = [file for file in self._paths if file.endswith(".py")]
        while latest:
            mentions = (file for file in files if any(name in self.text(file) for name in latest))
            users = {one.name for file in mentions for one in self._definitions(file) if one.needs & latest}
            latest = users - found - {""}
            found |= latest
        return found

    def _parse(self, file: str) -> list[_Definition]:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                module = ast.parse(self._read(file))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            # The file is broken, or for a later Python. Its benchmarks must not pass for removed.
            signatures = re.findall(r"def\s+(\w+)\s*\(([^)]*)", self.text(file))
            return [_Definition(name, set(re.findall(r"\w+", listed))) for name, listed in signatures]
        patterns = ("test", *self._setting("python_functions", file))
        found = list(_definitions(module, [f"{one}*" for one in patterns]))
        return [*found, _Definition(_star_import(PurePosixPath(file).stem), _all_needs(found))]

    def _setting(self, name: str, file: str) -> list[str]:
        """Returns the words of a setting, in INI or TOML, from all the folders above the file."""
        files = (str(folder / one) for folder in PurePosixPath(file).parents for one in SETTINGS_FILES)
        text = "\n".join(map(self.text, files))
        values = re.findall(rf"\b{name}\s*[=:]\s*(\[[^=]*?\]\s*$|.*(?:\n[ \t]+.*)*)", text, re.MULTILINE)
        return [word for value in values for word in re.findall(r"\.?[\w*?][\w*?./-]*", value)]


def _definitions(parent: ast.AST, test_patterns: list[str]) -> Iterator[_Definition]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            marks = node.decorator_list
            needs = (_parameters(node) - _parametrized(marks)) | _used_fixtures(marks)
            if name := _fixture_name(node):
                yield _Definition(name, needs, any("autouse" in ast.unparse(one) for one in marks))
            elif any(fnmatch.fnmatchcase(node.name, pattern) for pattern in test_patterns):
                yield _Definition(node.name, needs | _makers([*marks, *_called(marks)]))
            else:
                yield _Definition(node.name, _needs_of_made_tests(node))
        elif isinstance(node, ast.ClassDef):
            yield from (members := list(_definitions(node, test_patterns)))
            needs = _makers(node.bases) | _used_fixtures(node.decorator_list) | _all_needs(members)
            yield _Definition(node.name, needs)
        elif isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            yield _Definition("", {_star_import((node.module or "").rpartition(".")[2])})
        elif isinstance(node, ast.ImportFrom):
            tests = (one for one in node.names if (one.asname or one.name).lower().startswith("test"))
            yield _Definition("", {one.name for one in tests})
        elif isinstance(node, ast.Assign | ast.Expr):
            # As in `pytestmark = ...`, or `test_a = make_test(1)`.
            yield _Definition("", _used_fixtures([node.value]) | _makers(_called([node.value])))
        elif isinstance(node, ast.stmt | ast.ExceptHandler):
            yield from _definitions(node, test_patterns)


def _all_needs(definitions: Iterable[_Definition]) -> set[str]:
    return {name for one in definitions for name in one.needs}


def _star_import(module: str) -> str:
    """Names all of a module's definitions, by words that a file which imports them has in its text."""
    return f"{module} import *"


def _parameters(function: ast.FunctionDef | ast.AsyncFunctionDef) -> set[str]:
    return {one.arg for one in (*function.args.args, *function.args.kwonlyargs)}


def _needs_of_made_tests(function: ast.FunctionDef | ast.AsyncFunctionDef) -> set[str]:
    """Takes an inner function for a test if it is named as one, or is returned."""
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    returned = _makers(one for node in nodes if isinstance(node, ast.Return) for one in ast.walk(node))
    inner = (node for node in nodes if isinstance(node, ast.FunctionDef))
    return {name for one in inner if one.name in returned or "test" in one.name for name in _parameters(one)}


def _called(nodes: Iterable[ast.expr]) -> Iterator[ast.expr]:
    return (node.func for one in nodes for node in ast.walk(one) if isinstance(node, ast.Call))


def _makers(nodes: Iterable[ast.AST]) -> set[str]:
    """Returns the names of base classes or functions. One that is called `benchmark` is not the fixture."""
    plain = (one.value if isinstance(one, ast.Subscript) else one for one in nodes)
    names = (getattr(one, "id", None) or getattr(one, "attr", None) for one in plain)
    return {name for name in names if name and name not in FIXTURES}


def _fixture_name(function: ast.FunctionDef | ast.AsyncFunctionDef) -> str | None:
    for decorator in function.decorator_list:
        called, keywords = (
            (decorator.func, decorator.keywords) if isinstance(decorator, ast.Call) else (decorator, [])
        )
        if ast.unparse(called).endswith("fixture"):
            return next(_strings(one.value for one in keywords if one.arg == "name"), function.name)
    return None


def _used_fixtures(marks: Iterable[ast.expr]) -> set[str]:
    return {name for call in _calls_of("usefixtures", marks) for name in _strings(call.args)}


def _parametrized(marks: Iterable[ast.expr]) -> set[str]:
    """Returns the arguments that are plain values, such as a data set that is called `benchmark`."""
    calls = _calls_of("parametrize", marks)
    direct = (call for call in calls if not any(one.arg == "indirect" for one in call.keywords))
    return {name for call in direct for one in call.args[:1] for name in re.findall(r"\w+", ast.unparse(one))}


def _calls_of(mark: str, marks: Iterable[ast.expr]) -> Iterator[ast.Call]:
    calls = (node for one in marks for node in ast.walk(one) if isinstance(node, ast.Call))
    return (call for call in calls if getattr(call.func, "attr", None) == mark)


def _strings(nodes: Iterable[ast.expr]) -> Iterator[str]:
    return (one.value for one in nodes if isinstance(one, ast.Constant) and isinstance(one.value, str))
