"""The reports of a job in which a real stall was gained."""

import re
from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from syncpoint.ci import CiError, github
from syncpoint.cli.comparison_view import print_gate
from syncpoint.compare.judgement import of_stored
from syncpoint.contract.comparison import OutputCheck
from syncpoint.contract.gate import Thresholds
from syncpoint.contract.job import Job, Progress
from syncpoint.report import junit, markdown
from tests.support import recordings
from tests.support.github import stand_in
from tests.support.peaks import training

URL = "http://127.0.0.1/jobs/1"
AWKWARD = "::error::a|b `c` <img src=x> @team #1 [x](y) \\| 100%, ##[group] ]]> &amp; *é*"


@pytest.fixture(scope="module")
def slower():
    old, new = (
        recordings.build(recordings.as_repository(name))[0]
        for name in ("item_for_progress_bar, fixed", "item_for_progress_bar")
    )
    return new.model_copy(
        update={"comparison": of_stored(old, new, Thresholds()), "file": "bench.py", "line": 3}
    )


def job_of(result, *names, **fields):
    now = datetime.now(UTC)
    return Job(
        **dict.fromkeys(("error", "commit", "device", "worker", "started_at", "finished_at")),
        **{"id": "1", "status": "succeeded", "verdict": "slower", "project": "p", "branch": "topic"} | fields,
        commit_time=now,
        created_at=now,
        benchmarks=names,
        progress=Progress(done=1, total=1, message=""),
        spec={"pull_request": 7},
        output="",
        results=[result.model_copy(update={"benchmark": name}) for name in names],
    )


@example(AWKWARD)
@given(st.text("ab`|\\<>&*_[]()#@!:~$-; \u00e9", min_size=1, max_size=20).filter(str.strip))
def test_a_name_stays_text_in_markdown_and_junit(slower, name):
    job = job_of(slower, name)
    html = MarkdownIt().enable("table").render(markdown.report(job, URL))
    page = ElementTree.fromstring(f"<page>{html.replace('<br>', '<br/>')}</page>")
    [code] = page.find("table/tbody/tr/td")
    assert (code.tag, code.text, list(code)) == ("code", " ".join(name.split()), [])
    assert [link.get("href") for link in page.iter("a")] == [URL]
    assert ElementTree.fromstring(junit.report([(job, URL)])).find("testsuite/testcase").get("name") == name


@pytest.mark.parametrize(
    ("ratio", "start"),
    [
        (1.03, "### ✅ Syncpoint · Passed: 1 unsure.\n"),
        (2.7, "### ⚠️ Syncpoint · Passed in part: 1 unsure. 1 benchmark may be slower"),
    ],
)
def test_a_slowdown_that_noise_hides_does_not_look_like_a_success(slower, ratio, start):
    noisy = {"ratio": ratio, "low": 0.9, "high": 8, "verdict": "unsure", "threshold": 0.05}
    wall = slower.comparison.metrics["wall"].model_copy(update=noisy)
    compared = slower.comparison.model_copy(
        update={"verdict": "unsure", "metrics": {"wall": wall}, "stalls": []}
    )
    job = job_of(slower.model_copy(update={"comparison": compared}), "a", verdict="unsure")
    assert markdown.report(job, URL).startswith(start)


def test_junit_tells_a_regression_from_what_could_not_be_measured(slower):
    job = job_of(
        slower, "a", "b", status="failed", removed=[{"name": "c", "file": "f", "params": {}, "settings": {}}]
    )
    job.results[1] = job.results[1].model_copy(update={"error": "It \x1b broke", "comparison": None})
    suite = ElementTree.fromstring(junit.report([(job, URL)])).find("testsuite")
    assert [(case.get("name"), case[0].tag) for case in suite] == [
        ("b", "error"),
        ("a", "failure"),
        ("c", "skipped"),
    ]
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["3", "1", "1", "1"]
    assert "new stall (benchmarks/bench_a.py:" in suite.find("testcase/failure").get("message")
    cancelled = ElementTree.fromstring(junit.report([(job_of(slower, status="cancelled"), URL)]))
    assert cancelled.find("testsuite/testcase/error").get("message") == "The job was cancelled."


def test_a_name_gives_the_runner_no_command(slower, capsys):
    print_gate(job_of(slower, AWKWARD), to_stderr=False)
    printed = capsys.readouterr().out
    assert "a|b `c`" in printed and not re.search(r"^\s*::|##\[", printed, re.MULTILINE)


def test_each_new_stall_is_annotated_once_on_its_line(slower):
    stall = slower.comparison.stalls[0].finding
    commands = [
        line for line in github.annotations(job_of(slower, "50%\n::x", "b")) if "New stall%3A" in line
    ]
    assert len(commands) == 1 and "\n" not in commands[0]
    place = f"file=benchmarks/bench_a.py,line={stall.line}"
    assert commands[0].startswith(f"::error {place},title=New stall%3A value read back::50%25%0A::x: ")


def test_the_comment_is_found_on_a_later_page_and_updated_in_place(slower):
    with stand_in() as server:
        person = {"type": "User", "login": "someone"}
        server.comments += [{"id": number, "body": "Nice", "user": person} for number in range(230)]
        github.comment(job_of(slower, "first"), URL, "", server.variables)
        pasted = server.comments[3]["body"] = server.comments[230]["body"]
        github.comment(job_of(slower, "second"), URL, "", server.variables)
        assert len(server.comments) == 231 and "`second`" in server.comments[230]["body"]
        assert server.comments[3]["body"] == pasted
        github.comment(job_of(slower, "third"), URL, "another GPU", server.variables)
        assert len(server.comments) == 232


def test_a_long_report_is_cut_to_githubs_limits(slower, tmp_path):
    job = job_of(slower, *(f"{'é' * 190}{number}" for number in range(1_000)))
    with stand_in() as server:
        github.comment(job, URL, "", server.variables)
    github.write_summary(job, URL, tmp_path / "summary")
    assert 60_000 < len(server.comments[0]["body"].encode()) <= 65_536
    assert re.search(r"no room here for \d+ more benchmarks", server.comments[0]["body"])
    assert 10**6 < (tmp_path / "summary").stat().st_size <= 2**20


def test_a_read_only_token_is_explained(slower):
    with stand_in() as server, pytest.raises(CiError, match="A fork's token is read-only"):
        github.comment(job_of(slower, "a"), URL, "", server.variables | {"GITHUB_TOKEN": "reader"})


@pytest.mark.parametrize(
    ("agree", "fails", "levels"), [(True, False, []), (False, False, ["warning"]), (False, True, ["error"])]
)
def test_outputs_that_differ_are_annotated_whatever_the_timing(slower, agree, fails, levels):
    job = job_of(slower.model_copy(deep=True), "a")
    job.results[0].comparison.outputs = OutputCheck(agree=agree, fails=fails, message="83% differ")
    assert [line for line in github.annotations(job) if "Outputs differ" in line] == [
        f"::{level} file=bench.py,line=3,title=Outputs differ::a: 83%25 differ" for level in levels
    ]


def test_a_change_that_was_not_measured_is_the_first_annotation(slower):
    first, *_ = github.annotations(job_of(slower, "a", unmeasured_changes=["requirements.txt"]))
    assert first.startswith("::warning title=Not measured::") and "requirements.txt" in first


def test_every_report_names_the_line_whose_memory_grew(capsys):
    grown = training(hidden=600).model_copy(update={"file": "bench.py", "line": 3})
    grown.comparison = of_stored(training(), grown, Thresholds())
    job = job_of(grown, "a", "b")
    print_gate(job, to_stderr=False)
    sentence = "src/model.py:2 holds 200 MiB more at the peak, in activations (400 MiB → 600 MiB)."
    for text in (capsys.readouterr().out, markdown.report(job, URL), junit.report([(job, URL)])):
        assert sentence in text and "h = net.encode(x)" in text
    assert [line for line in github.annotations(job) if sentence in line] == [
        f"::warning file=src/model.py,line=2,title=Holds more memory::a: {sentence}"
    ]
