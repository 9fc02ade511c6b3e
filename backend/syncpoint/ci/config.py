"""`[tool.syncpoint]` in pyproject.toml."""

import codecs
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, ValidationError

from syncpoint.ci import CiError
from syncpoint.contract.fields import Env, Name, Seconds, Spec, listed
from syncpoint.contract.gate import StallPatterns, Thresholds
from syncpoint.contract.parsing import field_error

FILE_NAME = "pyproject.toml"

Texts = Annotated[list[str], BeforeValidator(listed)]


class Config(Spec):
    """Paths are relative to the file."""

    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), validate_by_name=True)

    project: Name | None = None
    paths: Texts = ["benchmarks"]
    import_roots: Texts = [".", "src"]
    exclude: Texts = []
    device: Name | None = None
    thresholds: Thresholds = Thresholds()
    allow_stalls: StallPatterns = []
    env: Env = {}
    budget: Seconds | None = None
    compare_budget: Seconds | None = None
    timeout: Seconds = 3_600


def find(start: Path, root: Path) -> tuple[Config, Path]:
    """The nearest settings from `start` up to the repository's root, and their folder."""
    for folder in (start, *start.parents):
        if folder.is_relative_to(root) and (section := read_section(folder / FILE_NAME)) is not None:
            try:
                return Config.model_validate(section), folder
            except ValidationError as error:
                found = (field_error(detail, Config) for detail in error.errors())
                problems = "".join(f"\n  {one.field}: {one.message}" for one in found)
                raise CiError(f"[tool.syncpoint] in {folder / FILE_NAME} is not valid:{problems}") from None
    return Config(), root


def read_section(file: Path) -> Any:
    if not file.is_file():
        return None
    try:
        content = file.read_bytes()
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        tools = tomllib.loads(content.decode("utf-16" if is_wide else "utf-8-sig")).get("tool")
    except UnicodeDecodeError as error:
        raise CiError(f"{file} is not UTF-8 text (byte {error.start}); save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise CiError(f"{file} cannot be read: {error}.") from None
    sections = tools if isinstance(tools, dict) else {}
    return next((section for name, section in sections.items() if name.lower() == "syncpoint"), None)
