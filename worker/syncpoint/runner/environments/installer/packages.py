"""Lists the packages of a Python, and makes a virtual environment that adds to them."""

import hashlib
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from syncpoint.runner.environments.installer import InstallerError

_DESCRIBE = (
    "import json, site, sys; print(); "
    "print(json.dumps([sys.version, sys.path[1:], [*site.getsitepackages(), site.getusersitepackages()]]))"
)
_STANDARD_LIBRARY = "import json, sys; print(json.dumps(sys.path))"
_STAND_IN = "SYNCPOINT_STAND_IN"
_OF_AN_EMPTY_ONE = re.compile(r"~below\.pth|_virtualenv\.(py|pth)|__pycache__")
_NOT_IMPORTED = re.compile(r"\.\./|.*(\.dist-info|__pycache__)/")
_SHORT_COMMIT = 7


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@dataclass(frozen=True)
class Python:
    executable: str
    version: str
    path: list[str]
    # The folders whose .pth files it reads.
    sites: list[str]

    @classmethod
    def ask(cls, executable: str) -> Self:
        # With that variable, the path would not start with the current folder.
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONSAFEPATH"}
        done = subprocess.run([executable, "-c", _DESCRIBE], env=variables, stdout=subprocess.PIPE)
        if done.returncode:
            raise InstallerError(f"{executable} exited with status {done.returncode}")
        return cls(executable, *json.loads(done.stdout.splitlines()[-1]))

    @cached_property
    def installed(self) -> dict[str, Path]:
        return installed_in(map(Path, self.path))

    def versions(self) -> dict[str, str]:
        return versions(self.installed)


def installed_in(folders: Iterable[Path]) -> dict[str, Path]:
    """Returns each package's metadata folder, by name. An earlier folder hides a later one."""
    found: dict[str, Path] = {}
    for folder in filter(os.path.isdir, folders):
        for info in sorted([*folder.glob("*.dist-info"), *folder.glob("*.egg-info")]):
            found.setdefault(canonical(info.stem.partition("-")[0]), info)
    return found


def versions(installed: dict[str, Path]) -> dict[str, str]:
    """A package from git also has its commit, since many commits share a version."""
    commits = {name: origin(info).get("vcs_info", {}).get("commit_id") for name, info in installed.items()}
    return {
        name: version_of(info) + (f" at {commit[:_SHORT_COMMIT]}" if (commit := commits[name]) else "")
        for name, info in installed.items()
    }


def version_of(info: Path) -> str:
    # Parsing every package's metadata would take a third of a second.
    in_name = info.stem.partition("-")[2] if info.suffix == ".dist-info" else ""
    return in_name or importlib.metadata.PathDistribution(info).version or "0"


def is_built_for_one_torch(info: Path) -> bool:
    """As torchvision is, which then fails to import beside any other."""
    requires = importlib.metadata.PathDistribution(info).requires or ()
    return any(re.match(r"torch\s*\(?==", line) and "extra" not in line for line in requires)


def origin(info: Path) -> dict[str, Any]:
    """Returns the record of where a package came from, which is empty if that was an index."""
    file = info / "direct_url.json"
    return json.loads(file.read_bytes()) if file.is_file() else {}


class VirtualEnvironment:
    def __init__(self, folder: Path) -> None:
        self.folder, self.python = folder, folder / "bin/python"

    def create(self, uv: str, below: Python) -> None:
        """It imports whatever it lacks from `below`. --system-site-packages would skip a virtual one."""
        options = ["--quiet", "--no-config", "--no-project", "--no-cache", "--allow-existing"]
        if subprocess.run([uv, "venv", *options, "--python", below.executable, self.folder]).returncode:
            raise InstallerError(f"uv could not make a virtual environment from {below.executable}")
        lines = [
            f"import site; site.addsitedir({folder!a})"
            if folder in below.sites
            else f"import sys; {folder!a} in sys.path or sys.path.append({folder!a})"
            for folder in below.path
        ]
        # PYTHONPATH comes before any site-packages, so its folders would hide what is installed here.
        standard = subprocess.check_output([below.executable, "-I", "-S", "-c", _STANDARD_LIBRARY])
        lent = [folder for folder in below.path if folder not in json.loads(standard)]
        lines.append(f"import sys; sys.path[:] = [one for one in sys.path if one not in {lent!a}] + {lent!a}")
        # The name sorts last, so that the paths of the packages that are installed here come first.
        (self._site / "~below.pth").write_text("\n".join(lines) + "\n")

    def installed(self) -> dict[str, Path]:
        return installed_in([self._site])

    def contents(self) -> str:
        """Returns a digest of the installed modules and libraries, or nothing if there are none."""
        records = (
            importlib.metadata.PathDistribution(one).read_text("RECORD") for one in self.installed().values()
        )
        # Scripts and metadata have the environment's own path in them.
        lines = sorted(
            line for text in records for line in (text or "").splitlines() if not _NOT_IMPORTED.match(line)
        )
        return hashlib.sha256("\n".join(lines).encode()).hexdigest() if lines else ""

    def was_added_to(self) -> bool:
        return any(not _OF_AN_EMPTY_ONE.fullmatch(entry.name) for entry in self._site.iterdir())

    def add_stand_ins(self, installed: dict[str, Path]) -> None:
        """Makes uv take these packages for installed here. It does not follow a .pth file.

        A stand-in is metadata with no files. uv keeps one that meets the requirements, or replaces it.
        """
        for name, info in installed.items():
            real, version = importlib.metadata.PathDistribution(info), version_of(info)
            fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
            fields += [f"Provides-Extra: {extra}" for extra in real.metadata.get_all("Provides-Extra", [])]
            fields += [f"Requires-Dist: {requirement}" for requirement in real.requires or ()]
            (folder := self._site / f"{name.replace('-', '_')}-{version}.dist-info").mkdir()
            (folder / "METADATA").write_text("\n".join(fields) + "\n")
            (folder / _STAND_IN).touch()
            # A setup.py that runs meanwhile finds setuptools' own commands through these.
            (folder / "entry_points.txt").write_text(real.read_text("entry_points.txt") or "")
            (folder / "WHEEL").write_text("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            files = ("METADATA", "RECORD", "WHEEL", "entry_points.txt", _STAND_IN)
            (folder / "RECORD").write_text("".join(f"{folder.name}/{file},,\n" for file in files))

    def stand_ins(self) -> dict[str, Path]:
        return {name: info for name, info in self.installed().items() if (info / _STAND_IN).exists()}

    def remove_stand_ins(self) -> None:
        for info in self.stand_ins().values():
            shutil.rmtree(info)

    @property
    def _site(self) -> Path:
        return next(self.folder.glob("lib/*/site-packages"))
