"""Reads `[tool.syncpoint]` from pyproject.toml."""

import codecs
import os
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError

from syncpoint.ci import CiError
from syncpoint.contract.benchmark import check_listed_scripts
from syncpoint.contract.fields import Env, Name, Seconds, Spec, listed
from syncpoint.contract.gate import StallPatterns, Thresholds, Tolerance
from syncpoint.contract.parsing import field_error
from syncpoint.contract.suite import Layout, SuiteScript, distinct_scripts

FILE_NAME = "pyproject.toml"

Texts = Annotated[list[str], BeforeValidator(listed)]
_WITH_DASHES = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), validate_by_name=True)


class _Script(SuiteScript):
    model_config = _WITH_DASHES


class Config(Spec):
    """The section's settings. Paths are relative to its file."""

    model_config = _WITH_DASHES

    project: Name | None = None
    paths: Texts = Layout().paths
    scripts: Annotated[
        list[_Script],
        BeforeValidator(listed),
        AfterValidator(distinct_scripts),
        AfterValidator(check_listed_scripts),
    ] = []
    import_roots: Texts = Layout().import_roots
    requirements: str | None = None
    build: str | None = None
    # Not dumped with the other settings, since a suite's `data` lists the files that these patterns match.
    data: Texts = Field(default=[], exclude=True)
    exclude: Texts = []
    device: Annotated[list[Name], BeforeValidator(listed)] = []
    worker: Name | None = None
    thresholds: Thresholds = Thresholds()
    allow_stalls: StallPatterns = []
    check_outputs: bool = False
    rtol: Tolerance | None = None
    atol: Tolerance | None = None
    env: Env = {}
    budget: Seconds | None = None
    compare_budget: Seconds | None = None
    timeout: Seconds = 3_600

    @property
    def may_lack_benchmarks(self) -> bool:
        """A repository with scripts needs no folder of benchmarks, unless it names one."""
        return bool(self.scripts) and "paths" not in self.model_fields_set

    def exclusions(self) -> list[str]:
        """Returns patterns of paths from the settings' folder."""
        patterns = [pattern.rstrip("/") for pattern in self.exclude]
        # A pattern with no slash matches at any depth, as in .gitignore.
        patterns += [f"*/{pattern}" for pattern in patterns if "/" not in pattern]
        return [pattern.lstrip("/") for pattern in patterns]


def find(starts: Sequence[Path], root: Path) -> tuple[Config, Path]:
    """Searches upwards from each start to the repository's root. Returns the settings and their folder."""
    for folder in (folder for start in starts for folder in (start, *start.parents)):
        if folder.is_relative_to(root) and (found := read(folder / FILE_NAME)):
            return found, folder
    return Config(), root


def from_root(root: Path, folder: Path, path: str | Path, advice: str = "") -> str:
    """Takes a path that the settings in `folder` name. It follows no links."""
    target = Path(os.path.normpath(folder / path))
    if str(path).startswith("~/") or not target.is_relative_to(root):
        raise CiError(f"{path}, which [tool.syncpoint] names, is outside {root}. {advice}".strip())
    return target.relative_to(root).as_posix()


def read(file: Path) -> Config | None:
    return parse(file.read_bytes(), str(file)) if file.is_file() else None


def parse(content: bytes, file: str) -> Config | None:
    """Returns the file's settings, or None if it has no such section."""
    try:
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        tools = tomllib.loads(content.decode("utf-16" if is_utf16 else "utf-8-sig")).get("tool")
        sections = (
            {name.lower(): section for name, section in tools.items()} if isinstance(tools, dict) else {}
        )
        return Config.model_validate(sections["syncpoint"]) if "syncpoint" in sections else None
    except UnicodeDecodeError as error:
        raise CiError(f"{file} is not UTF-8 text (byte {error.start}); save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise CiError(f"{file} cannot be read: {error}.") from None
    except ValidationError as error:
        found = (field_error(detail, Config) for detail in error.errors())
        problems = "".join(f"\n  {one.field}: {one.message}" for one in found)
        raise CiError(f"[tool.syncpoint] in {file} is not valid:{problems}") from None
