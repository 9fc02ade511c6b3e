"""Makes the environment that a tree's requirements ask for, or finds it in the cache."""

import functools
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote, urlsplit

from syncpoint.runner.environments.installer import InstallerError, inputs, packages
from syncpoint.runner.environments.installer.building import NICENESS
from syncpoint.runner.environments.installer.cache import KEY_LENGTH, Cache
from syncpoint.runner.environments.installer.packages import Python, VirtualEnvironment
from syncpoint.runner.environments.installer.requirements import Requirements, name_in
from syncpoint.runner.environments.messages import Install, Prepared

# Raise it with any change to what an environment contains.
_FORMAT = 2
# torch loads these from beside itself, so they belong in whichever environment has torch. They are gigabytes.
_CUDA_LIBRARY = re.compile(
    r"cuda-toolkit|nvidia-(cu(blas|dnn|fft|file|rand|solver|sparse|sparselt)|cuda-(cccl|cupti|nvrtc|runtime)"
    r"|nccl|nvjitlink|nvshmem|nvtx)(-cu\d+)?"
)
_INDEX_OPTION = re.compile(r"-i|--(index-url|extra-index-url|no-index|find-links|trusted-host|pre)\b")
# Copies, since through a hard link a benchmark that edits a package would edit uv's cache too.
_FOR_REAL = ("--link-mode=copy", "--compile-bytecode", "--strict")
_DEFAULT_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL")
_INDEX_VARIABLES = re.compile(r"UV_.*(INDEX|FIND_LINKS|TORCH_BACKEND).*")


def install(request: Install) -> tuple[Prepared, int]:
    """Also returns the descriptor that keeps the environment from eviction."""
    worker = Python.ask(request.python)
    try:
        wanted = Requirements(request)
    except (AttributeError, TypeError, ValueError, NotImplementedError) as error:
        raise InstallerError(f"a setting in its TOML files has the wrong form ({error})") from None
    indexes = {name: value for name, value in os.environ.items() if _INDEX_VARIABLES.fullmatch(name)}
    key = wanted.key(_FORMAT, worker.executable, worker.version, worker.path, worker.versions(), indexes)
    home_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    cache = Cache(Path(request.cache or home_cache / "syncpoint/environments"), request.cache_bytes)

    root = Path(request.root)

    def make(folder: Path, downloads: Path) -> None:
        os.nice(NICENESS)
        with inputs.recording(root, set(wanted.files), folder):
            _Installation(request, worker, wanted, VirtualEnvironment(folder), downloads).run()

    folder, lock = cache.get(key[:KEY_LENGTH], make, functools.partial(inputs.are_the_same_in, root))
    environment = VirtualEnvironment(folder)
    added = packages.versions(environment.installed())
    versions = worker.versions() | added
    named = {*map(name_in, wanted.lines), *wanted.project_dependencies} - wanted.excluded
    prepared = Prepared(
        python=str(environment.python) if added else None,
        packages=versions,
        own_packages=sorted(added.keys() | (named & versions.keys())),
        contents=environment.contents(),
        files=[*_from_root(wanted.files, request.root), *inputs.recorded(folder)],
        import_roots=_from_root(wanted.import_roots, request.root),
    )
    return prepared, lock


class _Installation:
    def __init__(
        self,
        request: Install,
        worker: Python,
        wanted: Requirements,
        target: VirtualEnvironment,
        downloads: Path,
    ) -> None:
        self._request, self._worker, self._wanted = request, worker, wanted
        self._target, self._downloads = target, downloads
        self._excluded = wanted.excluded

    def run(self) -> None:
        target, wanted = self._target, self._wanted
        target.create(self._request.uv, self._worker)
        borrowed = {
            name: info for name, info in self._worker.installed.items() if name not in wanted.excluded
        }
        target.add_stand_ins(borrowed)
        # Left alone, uv could take the newest torchvision, and then the torch that this needs.
        keep_torch = [f"torch=={packages.version_of(borrowed['torch'])}"] if "torch" in borrowed else []
        lines = _without_cuda_libraries(wanted.lines)
        if keep_torch:
            # Another version of one would be reported as measured, while torch went on loading its own.
            self._excluded = wanted.excluded | set(filter(_CUDA_LIBRARY.fullmatch, borrowed))
        if not self._is_possible(lines, keep_torch):
            lines, keep_torch, self._excluded = wanted.lines, [], wanted.excluded
            target.remove_stand_ins()
            target.add_stand_ins(
                {name: one for name, one in borrowed.items() if not _CUDA_LIBRARY.fullmatch(name)}
            )
        if self._uv(lines, keep_torch, *wanted.options, *_FOR_REAL).returncode:
            raise InstallerError("uv failed")
        if not keep_torch:
            self._follow_torch()
        target.remove_stand_ins()
        self._check_that_the_key_covers_it()

    def _follow_torch(self) -> None:
        """Replaces the worker's torchvision and the like. transformers imports it if it is there."""
        stand_ins, installed = self._target.stand_ins(), self._target.installed()
        if names := [name for name, info in stand_ins.items() if packages.is_built_for_one_torch(info)]:
            print(f"Looking for builds of {', '.join(names)} that fit this torch.")
            pins = [
                f"{name}=={packages.version_of(installed[name])}" for name in installed.keys() - stand_ins
            ]
            indexes = [line for line in self._wanted.lines if _INDEX_OPTION.match(line)]
            if self._uv(indexes + names, pins, *_FOR_REAL).returncode:
                print("There are none, so a benchmark that imports them will fail.")

    def _is_possible(self, lines: list[str], constraints: list[str]) -> bool:
        if any(re.match(r"(?i)torch\s*(\[.*\])?\s*@|\S*/torch-[^/]*\.whl", line) for line in lines):
            return False
        trial = self._uv(lines, constraints, *self._wanted.options, "--dry-run", is_silent=True)
        # The real run reports any other failure. A network's must not lead to another torch.
        return not (trial.returncode and b"No solution found" in trial.stderr)

    def _uv(
        self, lines: list[str], constraints: list[str], *options: str, is_silent: bool = False
    ) -> subprocess.CompletedProcess[bytes]:
        wanted = self._wanted
        command = [self._request.uv, "pip", "install", "--python", str(self._target.python)]
        command += ["--cache-dir", str(self._downloads), *wanted.index_options, *options]
        lists = {
            "requirements": lines,
            "constraints": wanted.constraints + constraints,
            "excludes": sorted(self._excluded),
        }
        # The operator's index stands in for PyPI. uv would also let it override the repository's own choice.
        hidden = _DEFAULT_INDEX_VARIABLES if wanted.has_default_index else ()
        variables = {name: value for name, value in os.environ.items() if name not in hidden}
        with tempfile.TemporaryDirectory(dir=self._target.folder) as folder:
            for name, listed in lists.items():
                # uv warns of an empty file, but needs some source of requirements.
                if listed or (name == "requirements" and "--requirements" not in command):
                    (file := Path(folder, f"{name}.txt")).write_text(
                        "\n".join(listed) + "\n", encoding="utf-8"
                    )
                    command += [f"--{name}", str(file)]
            wanted.folder.mkdir(parents=True, exist_ok=True)
            return subprocess.run(command, cwd=wanted.folder, env=variables, capture_output=is_silent)

    def _check_that_the_key_covers_it(self) -> None:
        """Otherwise a later job would measure this job's copy of the repository's code."""
        for name, info in self._target.installed().items():
            origin = packages.origin(info)
            path = Path(unquote(urlsplit(origin.get("url", "")).path))
            is_unknown = path.is_relative_to(self._request.root) and path not in self._wanted.local
            if is_unknown or origin.get("dir_info", {}).get("editable"):
                raise InstallerError(
                    f"{name} would be installed from the repository, by a path that another package gives. "
                    "List that path in a requirements file, or use a uv.lock"
                )


def _without_cuda_libraries(lines: list[str]) -> list[str]:
    """A lock lists those of its own build of torch, which the worker's torch would never load."""
    names_torch = "torch" in map(name_in, lines)
    return [line for line in lines if not (names_torch and _CUDA_LIBRARY.fullmatch(name_in(line)))]


def _from_root(paths: Iterable[Path], root: str) -> list[str]:
    return [str(path.relative_to(root)) for path in paths if path.is_relative_to(root)]
