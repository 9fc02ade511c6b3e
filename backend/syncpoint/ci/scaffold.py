"""Writes the files of `syncpoint init`. It overwrites nothing."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from syncpoint.ci import CiError, config
from syncpoint.contract.metrics import OFF, gated
from syncpoint.contract.parsing import InvalidInputError, validate

_WORKFLOW_FOLDERS = {"github": ".github/workflows", "gitlab": ".gitlab"}


def write(
    root: Path,
    folder: Path,
    project: str,
    service: str,
    main_branch: str,
    scripts: Sequence[str] = (),
    nightly: bool = False,
) -> Iterator[str]:
    """Writes the settings and the example in `folder`, and the workflow at the root. Yields each step.

    `scripts` are command lines to list. Settings with scripts get no example.
    """
    _check_scripts(scripts, folder)
    within = folder.relative_to(root)
    # Each package of a repository has a workflow of its own.
    name = re.sub(r"[^\w-]", "-", "-".join(["syncpoint", *within.parts]), flags=re.ASCII)
    filled = {"NAME": name, "FOLDER": json.dumps(within.as_posix()), "BRANCH": json.dumps(main_branch)}

    def workflow(template: str) -> str:
        return re.sub(r"<(NAME|FOLDER|BRANCH)>", lambda found: filled[found[1]], _template(template))

    yield _add_settings(folder / config.FILE_NAME, project, scripts)
    settings = config.read(folder / config.FILE_NAME) or config.Config()
    [first_path, *_] = settings.paths or ["benchmarks"]
    if ".py" not in first_path and not settings.scripts:
        yield _create(folder, f"{first_path.rstrip('/')}/bench_example.py", _template("bench_example.py.txt"))
    yield _create(root, f"{_WORKFLOW_FOLDERS[service]}/{name}.yml", workflow(f"{service}.yml"))
    if service == "gitlab":
        yield _create(root, ".gitlab-ci.yml", workflow("gitlab-pipeline.yml"))
        yield f"To measure {main_branch} and bisect its alerts each night, add a pipeline schedule for it"
    elif nightly:
        yield _create(
            root, f"{_WORKFLOW_FOLDERS[service]}/{name}-nightly.yml", workflow("github-nightly.yml")
        )
    else:
        yield f"To measure {main_branch} and bisect its alerts each night, run this again with --nightly"


def _template(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _check_scripts(commands: Sequence[str], folder: Path) -> None:
    try:
        scripts = validate(config.Config, {"scripts": list(commands)}).scripts
    except InvalidInputError as error:
        raise CiError(f"--script {error.fields[0].message}.") from None
    if missing := [one.file for one in scripts if one.file and not (folder / one.file).is_file()]:
        raise CiError(f"There is no file named {missing[0]}.")


def _add_settings(file: Path, project: str, scripts: Sequence[str]) -> str:
    listing = f"scripts = {json.dumps(list(scripts), ensure_ascii=False)}"
    if config.read(file):
        return f"Kept [tool.syncpoint] in {file.name}" + (f". Add to it: {listing}" if scripts else "")
    before = file.read_bytes() if file.exists() else b""
    if before.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise CiError(f"{file} is in UTF-16. Save it as UTF-8, which pip needs too.")
    defaults = [f'{name} = "{one.threshold}"' for name, one in gated().items() if one.threshold != OFF]
    filled = {
        "THRESHOLDS": ", ".join(defaults),
        "PROJECT": json.dumps(project, ensure_ascii=False),
        "SCRIPTS": listing if scripts else '# scripts = ["train.py --batch 8"]',
        # A script's outputs cannot be compared, so asking for it would make every pass a partial one.
        "OUTPUTS": "false" if scripts else "true",
    }
    section = re.sub(f"<({'|'.join(filled)})>", lambda found: filled[found[1]], _template("settings.toml"))
    added = ("\n" if before.endswith(b"\n") else "\n\n" if before else "") + section
    file.write_bytes(before + added.replace("\n", "\r\n" if b"\r\n" in before else "\n").encode())
    return f"Added [tool.syncpoint] to {file.name}"


def _create(folder: Path, name: str, content: str) -> str:
    if (file := folder / name).exists():
        return f"Kept {name}"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content, encoding="utf-8")
    return f"Wrote {name}"
