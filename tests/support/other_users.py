"""An installation of Syncpoint that other users can run, wherever the checkout and its Python are."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
_SOURCE_ROOTS = ("backend", "worker", "frontend", "alembic")
_CHECK = (
    "import importlib.util, sys\n"
    f"assert sys.version_info[:2] == {sys.version_info[:2]} and importlib.util.find_spec('torch')"
)


class Installation:
    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "venv/bin"
        self.command = [self.bin / "syncpoint"]
        (temporary := folder / "tmp").mkdir()
        temporary.chmod(0o1777)
        self.settings = {"TMPDIR": str(temporary), "PYTHONPATH": ""}
        for root in _SOURCE_ROOTS:
            shutil.copytree(ROOT / root / "syncpoint", folder / "source/syncpoint", dirs_exist_ok=True)
        if not any(map(self._install_for, (sys.executable, "/usr/bin/python3"))):
            pytest.skip("needs a Python and a torch that other users can read")
        self.command[0].write_text(f"#!{self.bin}/python\nfrom syncpoint.cli.main import main\nmain()\n")
        self.command[0].chmod(0o755)

    def scratch_folders(self):
        return [path for path in (self.folder / "tmp").glob("syncpoint-*") if "-home-" not in path.name]

    def _install_for(self, python):
        libraries = [path for path in sys.path if Path(path).is_absolute() and not _is_ours(Path(path))]
        try:
            subprocess.run([python, "-m", "venv", "--clear", "--without-pip", self.bin.parent], check=True)
            [site] = self.bin.parent.glob("lib/*/site-packages")
            (site / "paths.pth").write_text("\n".join([str(self.folder / "source"), *libraries]))
            # redis-py needs this before Python 3.11.3, and was perhaps installed for a later one.
            (site / "async_timeout.py").write_text("from asyncio import timeout\n")
            subprocess.run(
                [self.bin / "python", "-I", "-c", _CHECK], user="nobody", extra_groups=[], cwd="/", check=True
            )
        except (OSError, subprocess.CalledProcessError):
            return False
        return True


def _is_ours(path):
    return path == ROOT or (path / "syncpoint").is_dir()


@contextlib.contextmanager
def installation():
    if os.geteuid():
        pytest.skip("needs root, to run as other users")
    with tempfile.TemporaryDirectory(prefix="syncpoint-test-") as folder:
        Path(folder).chmod(0o755)
        yield Installation(Path(folder))
