"""Chooses the imports of large libraries that a fork server may preload. Each takes seconds."""

import ast
import itertools
import os
import pkgutil
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from syncpoint.measure.preloading import CUDA_VARIABLES, LIBRARIES
from syncpoint.measure.workloads.checkout import Checkout
from syncpoint.protocol.observations import ImportedModules
from syncpoint.protocol.requests import Import, Preload
from syncpoint.snippets import pasted

_LARGEST_FILE_BYTES = 2**20
_COMPILER = Import("torch._dynamo")


def common_imports(old: ImportedModules | None, *others: ImportedModules | None) -> Preload:
    """Returns what all sides of a comparison imported in their first processes, lazy imports included."""
    sides = [side for side in (old, *others) if side]
    if not old or len(sides) <= len(others) or any(side.environ != old.environ for side in sides):
        return Preload()
    if any(name.startswith(CUDA_VARIABLES) for name in old.environ):
        return Preload()
    shared = set(old.modules).intersection(*(side.modules for side in sides))
    in_all = sorted(filter(shared.__contains__, old.modules), key=lambda name: name.count("."))
    return Preload(
        tuple(map(Import, in_all)), tuple(name for side in sides for name in side.own), old.environ
    )


def leading_imports(checkouts: Sequence[Checkout], file: str) -> Preload:
    """Returns the imports that a benchmark file starts with in every checkout.

    Only those before any other code count, since that code could change what a library does on import.
    """
    folders = [folder for checkout in checkouts for folder in checkout.search_path(file)]
    # The worker does not open a zip file that is on the path.
    if any(map(os.path.isfile, folders)):
        return Preload()
    own = {module.name for module in pkgutil.iter_modules(folders)}
    # pkgutil remembers each folder, and every job has new ones.
    for folder in folders:
        sys.path_importer_cache.pop(folder, None)
    statements = (itertools.chain.from_iterable(map(_read, one.files_run_for(file))) for one in checkouts)
    each = zip(*(_first_imports(one, own) for one in statements), strict=False)
    imports = tuple(ones[0] for ones in itertools.takewhile(lambda ones: len(set(ones)) == 1, each))
    return Preload(imports, tuple(sorted(own))) if imports else Preload()


def snippet_imports(setup: str, directory: Path | None) -> Preload:
    """Returns the imports that a snippet's set-up starts with, and those that its optimizer will make."""
    try:
        module = pasted.parse(setup, pasted.SETUP_NAME)[0]
    except SyntaxError:
        return Preload()
    own = {one.name for one in pkgutil.iter_modules([str(directory)] if directory else [])}
    imports = list(_first_imports(_statements(module), own))
    # torch imports its compiler for the first optimizer. Nothing may have set a variable that it then reads.
    anywhere = _statements(ast.Module([one for one in ast.walk(module) if isinstance(one, ast.stmt)], []))
    if re.search(r"\boptim\b", setup) and not re.search(r"environ|putenv", setup):
        imports += [_COMPILER] * all(_is_harmless(one, own) for one in anywhere if one)
    return Preload(tuple(imports), tuple(sorted(own))) if imports else Preload()


def _first_imports(statements: Iterable[Import | None], own: set[str]) -> Iterator[Import]:
    for found in statements:
        if not (found and _is_harmless(found, own)):
            return
        if found.module.partition(".")[0] in LIBRARIES and found != Import("torch"):
            yield found


def _is_harmless(found: Import, own: set[str]) -> bool:
    """Says whether it is known not to change what a library does on import."""
    package = found.module.partition(".")[0]
    return package not in own and package in (*LIBRARIES, *sys.stdlib_module_names, "syncpoint")


def _read(file: Path) -> Iterable[Import | None]:
    """A broken file counts as other code. A process will report it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(file.read_bytes()) if file.stat().st_size <= _LARGEST_FILE_BYTES else None
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        module = None
    return _statements(module) if module else [None]


def _statements(module: ast.Module) -> Iterator[Import | None]:
    """Yields None for anything but an import."""
    for statement in module.body:
        match statement:
            case ast.Expr(value=ast.Constant()):
                pass
            case ast.Import(names=aliases):
                yield from (Import(alias.name) for alias in aliases)
            case ast.ImportFrom(module=str(name), names=aliases, level=0):
                yield Import(name, tuple(alias.name for alias in aliases))
            case _:
                yield None
