"""What `syncpoint init` writes. It overwrites nothing."""

import codecs
import json
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from syncpoint.ci import CiError, config

WORKFLOWS = {"github": ".github/workflows/syncpoint.yml", "gitlab": ".gitlab/syncpoint.yml"}
_EXAMPLE = "benchmarks/bench_example.py"


def write(root: Path, folder: Path, project: str, service: str) -> Iterator[str]:
    """Settings and the example go in `folder`, and the workflow at the root. Yields what it did."""
    workflow = _template(f"{service}.yml").replace("FOLDER", json.dumps(folder.relative_to(root).as_posix()))
    yield _add_settings(folder / config.FILE_NAME, project)
    yield _create(folder, _EXAMPLE, _template("bench_example.py.txt"))
    yield _create(root, WORKFLOWS[service], workflow)


def _template(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _add_settings(file: Path, project: str) -> str:
    if config.read_section(file) is not None:
        return f"Kept [tool.syncpoint] in {file.name}"
    before = file.read_bytes() if file.exists() else b""
    if before.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise CiError(f"{file} is in UTF-16. Save it as UTF-8, which pip needs too.")
    section = _template("settings.toml").replace("PROJECT", json.dumps(project, ensure_ascii=False))
    added = ("\n" if before.endswith(b"\n") else "\n\n" if before else "") + section
    file.write_bytes(before + added.replace("\n", "\r\n" if b"\r\n" in before else "\n").encode())
    return f"Added [tool.syncpoint] to {file.name}"


def _create(folder: Path, name: str, content: str) -> str:
    if (file := folder / name).exists():
        return f"Kept {name}"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content, encoding="utf-8")
    return f"Wrote {name}"
