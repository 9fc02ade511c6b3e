"""Reads what a tree asks for: a requirements file with all that it includes, a uv.lock, or a pyproject.toml.

uv parses the requirements themselves. This finds what the cache's key must cover, and takes out the tree's
own packages, whose dependencies are wanted but whose code must come from the tree.
"""

import hashlib
import json
import os
import re
import subprocess
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from syncpoint.runner.environments.installer import InstallerError
from syncpoint.runner.environments.installer.packages import canonical
from syncpoint.runner.environments.messages import Install

_OPTION = re.compile(
    r"(-[rcfei]|--(?:requirement|constraint|find-links|editable|(?:extra-)?index-url)(?=[\s=]))[\s=]*(.+)"
)
_LONG_OPTIONS = {"-r": "--requirement", "-c": "--constraint", "-f": "--find-links", "-i": "--index-url"}
# The options and settings that say where packages are. Each place may be a folder of the tree.
_PLACES = ("find-links", "index-url", "extra-index-url")
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")
# A path, with what may come before and after it, as in `name @ file:///a/b[extra] ; marker --hash=...`.
_LOCAL = re.compile(
    r"(?P<name>[\w.-]+\s*(?:\[(?P<first>[^]]*)\])?\s*@\s*)?(?P<scheme>file:(?://)?)?(?P<path>[^#;[]+?)"
    r"(?:#[^\s[]*)?(?:\[(?P<last>[^]]*)\])?(?P<rest>\s*;.*|\s+--.*)?"
)
_ARCHIVES = (".whl", ".tar.gz", ".zip")
_OTHER_FORMATS = re.compile(r".*\.(lock|toml|ya?ml|json|py|cfg)|Pipfile")
_PYPI = "https://pypi.org/simple"
# Where a setup.py or a build backend may find its project's dependencies.
_METADATA_SOURCES = ("setup.py", "setup.cfg", "*requirements*.txt", "*requirements*.in", "requirements/*")


class Requirements:
    def __init__(self, request: Install) -> None:
        self._uv, self._python = request.uv, request.python
        self._root, self._here, file = map(Path, (request.root, request.working_directory, request.file))
        self._own_folders = {self._root, self._here, file.parent}
        # Requirements, and options such as --extra-index-url.
        self.lines: list[str] = []
        self.constraints: list[str] = []
        # Further arguments of `uv pip install`.
        self.options: list[str] = []
        self.index_options: list[str] = []
        # Whether it names an index in place of PyPI.
        self.has_default_index = False
        # Packages that must not be installed. Syncpoint's own modules are lent to every environment.
        self.excluded = {"syncpoint"}
        # The packages that the tree's own projects list.
        self.project_dependencies: set[str] = set()
        self.import_roots: list[Path] = []
        self.files: list[Path] = []
        # The digest of each wheel, folder of wheels, or source folder that is installed from a path.
        self.local: dict[Path, str] = {}
        self._projects: dict[Path, set[str]] = {}
        # What else decides the environment.
        self._settings: list[object] = []
        self._including: list[Path] = []
        self._is_locked = file.name == "uv.lock"
        # Where uv runs, and so finds its settings.
        self.folder = file.parent if self._is_locked or file.name == "pyproject.toml" else self._here
        self._read_uv_settings()
        for folder in self._own_folders:
            self._exclude(self._pyproject(folder))
        if self._is_locked:
            self._read_lock(file)
        elif file.name == "pyproject.toml":
            self._add_project(file.parent, set())
        elif _OTHER_FORMATS.fullmatch(file.name):
            raise InstallerError("it should be a requirements file, a uv.lock or a pyproject.toml")
        else:
            self._read_file(file, self.lines)

    def key(self, *others: object) -> str:
        """Is the same wherever the tree was unpacked."""
        options = self.options + self.index_options
        parts = [self.lines, self.constraints, options, list(self.local.values()), self._settings]
        parts += [sorted(self.excluded), list(others)]
        text = json.dumps(parts, default=str, sort_keys=True, ensure_ascii=False)
        for root in (self._root.as_uri(), str(self._root)):
            text = text.replace(root, "")
        return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()

    def _read_uv_settings(self) -> None:
        for folder in (self.folder, *self.folder.parents):
            if folder.is_relative_to(self._root):
                own_file = self._toml(file) if (file := folder / "uv.toml").is_file() else {}
                for settings in filter(None, (own_file, _table(self._pyproject(folder), "tool", "uv"))):
                    self._settings.append(settings)
                    for option, place in (*_places(settings), *_places(_table(settings, "pip"))):
                        self._add_place(option, place, folder)

    def _read_file(self, file: Path, into: list[str]) -> None:
        if file in self._including:
            raise InstallerError(f"{self._name(file)} includes itself")
        self._including.append(file)
        self.files.append(file)
        self._read_lines(self._text(file), file.parent, into)
        self._including.pop()

    def _read_lines(self, text: str, folder: Path, into: list[str]) -> None:
        for line in _logical_lines(text):
            option, value = found.groups() if (found := _OPTION.fullmatch(line)) else ("", line)
            name = _LONG_OPTIONS.get(option, option).removeprefix("--")
            value = value.strip("\"'") if value[0] in "\"'" else value
            if name in ("requirement", "constraint"):
                if "://" in value:
                    raise InstallerError("it includes a file by its URL. Commit a copy of that file")
                self._read_file(_normal(folder / value), into if name == "requirement" else self.constraints)
            elif name in _PLACES:
                # As in pip, the file's own folder comes first.
                start = folder if (folder / value).exists() else self.folder
                self.lines.append(f"--{name} {self._add_place(name, value, start)}")
            elif line.startswith("-") and not option:
                self.lines.append(line)
            elif into is self.constraints:
                into.append(value)
            else:
                self._add_requirement(value, is_editable=bool(option))

    def _add_requirement(self, text: str, is_editable: bool) -> None:
        parts = _LOCAL.fullmatch(text)
        if not (parts and _is_a_path(parts)):
            # pip freeze lists an editable checkout by its repository's address.
            egg = re.search(r"#egg=([\w.-]+)", text)
            if not (egg and canonical(egg[1]) in self.excluded):
                self.lines.append(text)
            return
        given = (unquote(parts["path"]) if parts["scheme"] else parts["path"]).strip()
        path = self._path(given, self.folder)
        if not path.exists():
            raise InstallerError(f"it names {given}, which is not in the uploaded tree")
        extras = set(_NAME.findall(parts["first"] or parts["last"] or ""))
        if self._is_imported_from_the_tree(path, is_editable):
            self._add_project(path, extras)
        else:
            self.local[path] = self._contents(path)
            listed = f"[{','.join(sorted(extras))}]" if extras else ""
            self.lines.append(f"{path.as_uri()}{listed} {(parts['rest'] or '').strip()}".strip())

    def _is_imported_from_the_tree(self, path: Path, is_editable: bool) -> bool:
        return (
            path.is_dir() and path.is_relative_to(self._root) and (is_editable or path in self._own_folders)
        )

    def _add_project(self, folder: Path, extras: set[str]) -> None:
        """Asks for a project's dependencies, and not for the project."""
        is_new = folder not in self._projects
        extras = extras - self._projects.setdefault(folder, set())
        self._projects[folder] |= extras
        document = self._pyproject(folder)
        project = _table(document, "project")
        self._exclude(document)
        if is_new:
            self.files.append(folder / "pyproject.toml")
            if folder != self._here:
                self.import_roots.append(folder / "src" if (folder / "src").is_dir() else folder)
        if self._is_locked or not (is_new or extras):
            return
        is_static = project and not {"dependencies", "optional-dependencies"} & set(
            project.get("dynamic", ())
        )
        if is_new:
            file = "pyproject.toml" if is_static or not (folder / "setup.py").is_file() else "setup.py"
            if not (folder / file).is_file():
                raise InstallerError(f"{self._name(folder)} has neither a pyproject.toml nor a setup.py")
            self.options += ["--requirements", str(folder / file)]
        self.options += [f"--extra={extra}" for extra in sorted(extras)]
        if is_static:
            self._add_dependencies(folder, document, extras)
        elif is_new:
            self._add_metadata_sources(folder, document)

    def _add_dependencies(self, folder: Path, document: dict[str, Any], extras: set[str]) -> None:
        project = _table(document, "project")
        optional = {canonical(name): one for name, one in _table(project, "optional-dependencies").items()}
        listed = [*project.get("dependencies", ())]
        listed += [line for extra in sorted(extras) for line in optional.get(canonical(extra), ())]
        sources = self._sources(folder)
        self._settings += [listed, _table(document, "tool", "uv")]
        for line in map(str, listed):
            self.project_dependencies.add(name := name_in(line))
            wanted = set(_NAME.findall(found[1])) if (found := re.match(r"[^@;]*\[(.*?)\]", line)) else set()
            if name == canonical(project.get("name", "")):
                self._add_project(folder, wanted)
            for path, is_editable in sources.get(name, ()):
                if self._is_imported_from_the_tree(path, is_editable):
                    self._add_project(path, wanted)
                else:
                    self.local[path] = self._contents(path)

    def _sources(self, folder: Path) -> dict[str, list[tuple[Path, bool]]]:
        """Returns the paths in [tool.uv.sources] and the workspace, and whether each is editable."""
        found: dict[str, list[tuple[Path, bool]]] = {}
        for parent in (one for one in (folder, *folder.parents) if one.is_relative_to(self._root)):
            settings = _table(self._pyproject(parent), "tool", "uv")
            patterns = _table(settings, "workspace").get("members", ())
            for member in sorted(one for pattern in patterns for one in parent.glob(pattern)):
                name = _table(self._pyproject(member), "project").get("name", "")
                found.setdefault(canonical(name), [(member, True)])
            for name, given in _table(settings, "sources").items() if parent == folder or patterns else ():
                listed = [one for one in (given if isinstance(given, list) else [given]) if "path" in one]
                if paths := [(_normal(parent / one["path"]), bool(one.get("editable"))) for one in listed]:
                    found.setdefault(canonical(name), paths)
        return found

    def _add_metadata_sources(self, folder: Path, document: dict[str, Any]) -> None:
        """Adds the usual ones to the key, for a file system on which `inputs` cannot tell what was read."""
        patterns = list(_METADATA_SOURCES)
        dynamic = _table(document, "tool", "setuptools", "dynamic")
        for entry in (_table(dynamic, "dependencies"), *_table(dynamic, "optional-dependencies").values()):
            patterns += [named] if isinstance(named := entry.get("file", []), str) else named
        files = sorted({file for pattern in patterns for file in folder.glob(pattern) if file.is_file()})
        self.files += files
        self._settings += [document, [(file, self._contents(file)) for file in files]]
        # An isolated build would lack the torch that a setup.py imports, or download another.
        needs = _table(document, "build-system").get("requires", ["torch"])
        if "torch" in map(name_in, needs) and "--no-build-isolation" not in self.options:
            self.options.append("--no-build-isolation")

    def _read_lock(self, file: Path) -> None:
        locked = self._toml(file).get("package", ())
        options = ["--frozen", "--no-cache", "--no-header", "--no-annotate", "--python", self._python]
        done = subprocess.run(
            [self._uv, "export", *options],
            cwd=file.parent,
            stdout=subprocess.PIPE,
            text=True,
        )
        if done.returncode:
            raise InstallerError("uv could not read it")
        self.files.append(file)
        self._read_lines(done.stdout, file.parent, self.lines)
        self.options.append("--no-deps")
        # The export does not say which index a package is from. Its hashes make any index safe to try.
        self.index_options.append("--index-strategy=unsafe-first-match")
        used = {
            _table(one, "source").get("registry", _PYPI) for one in locked if _is_exported(one, done.stdout)
        }
        for index in sorted(used - {_PYPI}):
            place = self._add_place("extra-index-url", index, file.parent)
            self.index_options += ["--find-links" if place.startswith("file:") else "--index", place]

    def _add_place(self, option: str, place: str, start: Path) -> str:
        """Returns the URL of an index or a folder of wheels. A local one becomes part of the key."""
        self.has_default_index |= option == "index-url" and not place.startswith(_PYPI)
        if re.match(r"https?:|(file:/*)?\$(?!\{PROJECT_ROOT\})", place):
            return place
        path = self._path(unquote(re.sub(r"^file:(//)?", "", place)), start)
        self.local[path] = self._contents(path)
        return path.as_uri()

    def _path(self, given: str, start: Path) -> Path:
        return _normal(start / re.sub(r"^/?\$\{PROJECT_ROOT\}", lambda _: str(self.folder), given))

    def _contents(self, path: Path) -> str:
        """Of a path outside the tree, such as a worker's large folder of wheels, takes sizes and times."""
        digest = hashlib.sha256()
        for file in filter(Path.is_file, [path, *sorted(path.rglob("*"))]):
            digest.update(os.fsencode(file.relative_to(path)) + b"\0")
            if path.is_relative_to(self._root):
                with file.open("rb") as opened:
                    digest.update(hashlib.file_digest(opened, "sha256").digest())
            else:
                digest.update(f"{file.stat().st_size} {file.stat().st_mtime_ns}".encode())
        return digest.hexdigest()

    def _exclude(self, pyproject: dict[str, Any]) -> None:
        if name := _table(pyproject, "project").get("name") or _table(pyproject, "tool", "poetry").get(
            "name"
        ):
            self.excluded.add(canonical(str(name)))

    def _pyproject(self, folder: Path) -> dict[str, Any]:
        return self._toml(file) if (file := folder / "pyproject.toml").is_file() else {}

    def _toml(self, file: Path) -> dict[str, Any]:
        try:
            return tomllib.loads(self._text(file))
        except tomllib.TOMLDecodeError as error:
            raise InstallerError(f"{self._name(file)} is not valid TOML: {error}") from None

    def _text(self, file: Path) -> str:
        try:
            return file.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise InstallerError(f"{self._name(file)} is not UTF-8 text. Save it as UTF-8") from None
        except OSError as error:
            raise InstallerError(f"{self._name(file)} cannot be read: {error.strerror}") from None

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self._root) if path.is_relative_to(self._root) else str(path)


def name_in(requirement: str) -> str:
    """Returns an empty string for an option. For a URL it returns the scheme, which no package is named."""
    return canonical(found[0]) if (found := _NAME.match(requirement.strip())) else ""


def _logical_lines(text: str) -> Iterator[str]:
    without_comments = re.sub(r"(?m)(^|[^\S\n])#.*", "", text)
    for line in re.sub(r"\\[^\S\n]*(\n|$)", " ", without_comments).split("\n"):
        if line.strip():
            yield " ".join(line.split())


def _is_exported(package: dict[str, Any], export: str) -> bool:
    """A lock also has the packages of extras, such as the same torch from another index."""
    files = [*package.get("wheels", ()), _table(package, "sdist")]
    if hashes := [file["hash"] for file in files if "hash" in file]:
        return any(one in export for one in hashes)
    return f"\n{package['name']}==" in f"\n{export}"


def _is_a_path(parts: re.Match[str]) -> bool:
    path = parts["path"].strip()
    if parts["scheme"]:
        return True
    return "://" not in path and (path.startswith(".") or "/" in path or path.endswith(_ARCHIVES))


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _places(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yields each with the option that would name it in a requirements file."""
    for option in _PLACES:
        given = settings.get(option, [])
        yield from ((option, place) for place in ([given] if isinstance(given, str) else given))
    for index in settings.get("index", ()):
        if "url" in index:
            yield "index-url" if index.get("default") else "extra-index-url", index["url"]


def _table(document: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        document = found if isinstance(found := document.get(key), dict) else {}
    return document
