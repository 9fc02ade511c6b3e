"""A script as it is typed into the form, uploaded, or listed in a repository's settings."""

import pytest

from syncpoint.ci import CiError, config
from syncpoint.contract.parsing import InvalidInputError, validate_job
from syncpoint.web.job_form import FormError, JobForm

CODE = "import sys\nword = 'café'\n"


def form(**typed):
    return JobForm(project="p", kind="script", **typed)


def script_of(filled):
    return filled.to_spec().benchmarks[0].script


def word_as_a_worker_runs_it(script):
    scope = {}
    exec(compile(script.code.encode(), "script.py", "exec"), scope)
    return scope["word"]


@pytest.mark.parametrize(
    "content",
    [
        CODE.encode(),
        CODE.encode("utf-8-sig"),
        CODE.replace("\n", "\r\n").encode(),
        CODE.replace("\n", "\r").encode(),
        f"# -*- coding: latin-1 -*-\n{CODE}".encode("latin-1"),
        f"#!/usr/bin/env python\r\n# vim: set fileencoding=cp1252 :\r\n{CODE}".encode("cp1252"),
    ],
)
def test_a_file_as_people_save_it_runs_as_python_would_run_it(content):
    script = script_of(form().with_upload("C:\\work\\train.py", content))
    assert (script.file, word_as_a_worker_runs_it(script)) == ("train.py", "café")


@pytest.mark.parametrize(
    "code", [f"\ufeff{CODE}", f"# coding: ascii\n{CODE}", f"\ufeff# coding: latin-1\n{CODE}"]
)
def test_code_in_a_job_file_keeps_its_characters_whatever_it_declares(code):
    job = validate_job({"project": "p", "benchmarks": [{"name": "b", "script": {"code": code}}]})
    assert word_as_a_worker_runs_it(job.benchmarks[0].script) == "café"


def test_a_comment_below_code_is_no_coding_line():
    code = "x = 1\n# coding: latin-1\n"
    assert script_of(form(script_code=code)).code == code


@pytest.mark.parametrize("code", [f"```python\n{CODE}```", "    import sys\r\n    word = 'café'"])
def test_code_pasted_from_a_page_is_saved_as_plain_python(code):
    assert word_as_a_worker_runs_it(script_of(form(script_code=code))) == "café"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.py", CODE.encode("latin-1"), "Save it as UTF-8"),
        ("a.py", CODE.encode("utf-16"), "Save it as UTF-8"),
        ("a.py", "x = 1".encode("utf-16-le"), "NUL"),
        ("a.py", b"# coding: nonsense\n", "unknown encoding"),
        ("a.py", b"\xef\xbb\xbf\r\n", "empty"),
        ("a.py", b"#" * 200_001, "200,000 characters"),
        ("a.ipynb", b"{}", "nbconvert"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_run_is_refused_with_the_cause(name, content, cause):
    with pytest.raises(FormError) as raised:
        form().with_upload(name, content)
    assert cause in raised.value.by_field["script_upload"]


@pytest.mark.parametrize(
    ("typed", "field", "cause"),
    [
        ({"script_code": " "}, "script_code", "paste the script"),
        ({"script_code": "x\nreturn"}, "script_code", "line 2"),
        ({"script_file": "a/b.py"}, "script_file", "only a name"),
        ({"script_file": "-m a"}, "script_file", "not both"),
        ({"script_args": "--name 'a"}, "script_args", "closing quotation"),
        ({"script_args": "python train.py --lr 3"}, "script_args", "only what follows"),
        ({"script_step": "42"}, "script_step", "FILE:LINE"),
        ({"script_steps": "many"}, "script_steps", "whole number"),
        ({"compare": "True", "against_script_step": "42"}, "against_script_step", "FILE:LINE"),
    ],
)
def test_an_error_belongs_to_its_field(typed, field, cause):
    with pytest.raises(FormError) as raised:
        form(**{"script_code": "pass"} | typed).to_spec()
    assert list(raised.value.by_field) == [field]
    assert cause in raised.value.by_field[field]


def test_settings_take_command_lines_and_tables():
    text = """
        [tool.syncpoint]
        scripts = ["python -m a.b --n 'x y'", { file = "./t.py", args = ["--lr", 3], allow-stalls = "item" }]
    """
    module, file = config.parse(text.encode(), "pyproject.toml").scripts
    assert [one.command({}) for one in (module, file)] == ["-m a.b --n 'x y'", "t.py --lr 3"]
    assert file.allow_stalls == ["item"]


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        ("'torchrun train.py'", "without torchrun"),
        ("'/home/me/train.py'", "relative path"),
        ("'a.py', './a.py'", "a.py twice"),
        ("{ name = 'a' }", "needs a file"),
        ("{ file = 'a.py', arg = '-v' }", "did you mean args"),
        ("{ code = 'pass' }", "Put the code in a file"),
        ("{ file = 'a.py', params = { batch = [] } }", "in a.py, params batch needs at least one value"),
    ],
)
def test_a_wrong_entry_is_refused_with_the_cause(listed, cause):
    with pytest.raises(CiError, match=cause):
        config.parse(f"[tool.syncpoint]\nscripts = [{listed}]".encode(), "pyproject.toml")


@pytest.mark.parametrize(
    ("suite", "cause"),
    [({"paths": []}, "needs paths or scripts"), ({"scripts": ["a/../../up.py"]}, "outside the repository")],
)
def test_a_suite_needs_something_to_run_within_its_tree(suite, cause):
    with pytest.raises(InvalidInputError, match=cause):
        validate_job({"project": "p", "suite": {"source": "a" * 64} | suite})
