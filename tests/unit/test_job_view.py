"""What the terminal prints for results that were recorded on a GPU."""

import re

import pytest

from syncpoint.cli.job_view import print_job
from syncpoint.contract.diagnosis import LineCost
from syncpoint.contract.job import Job
from tests.support import recordings

# A star marks the lines that were timed.
BRANCHES = """\
*total = add(
*    x,
 )
 # A comment.

*if total > 0:
*    pass
 else:
     first = skipped(
         x)
*def worker():
     on_another_thread()"""


@pytest.fixture
def printed(capsys):
    def printed_(*results):
        benchmarks = [{"name": f"b{index}", "stmt": "f()"} for index in range(len(results))]
        spec = {"project": "p", "benchmarks": benchmarks}
        print_job(Job.model_construct(spec=spec, output="", results=results, status="succeeded", error=None))
        return capsys.readouterr().out

    return printed_


def test_one_line_explains_the_timings_once_for_a_job(printed):
    text = printed(recordings.result("item"), recordings.result("branch"))
    [legend] = [line for line in text.splitlines() if "wall: " in line]
    assert "gpu: GPU time from the first kernel's start" in legend and "busy: time that kernels" in legend


def test_only_the_lines_that_did_not_run_are_left_out_and_counted(printed):
    result = recordings.result("add, 1k floats").model_copy(deep=True)
    result.diagnosis.lines = [
        LineCost(file="<stmt>", line=number, code=text[1:], host=1e-6 * text.startswith("*"))
        for number, text in enumerate(BRANCHES.split("\n"), 1)
    ]
    text = printed(result)
    assert "Not shown: 3 lines that this call did not run." in text
    assert "skipped(" not in text and "else:" not in text and "# A comment" not in text
    assert " pass " in text and " ) " in text and "on_another_thread()" in text


def test_a_line_that_only_some_calls_run_is_kept_if_it_has_a_finding(printed):
    text = printed(recordings.result("every_fiftieth_call"))
    assert "x.sum().item()" in text and "Not shown" not in text


def test_the_answer_and_the_best_fix_come_before_any_table(printed):
    text = printed(recordings.result("tf32_off"))
    first = text[: text.index("median")]
    assert "% of the card's peak for float32 arithmetic." in first and "It is limited by the GPU" in first
    assert "! Float32 without tensor cores, line 1 (best fix)" in first and "Risk: " in first
    assert text.lower().count("could save") == 1
    assert re.search(r"y = down\(h\) .* \d+%", text) and re.search(r"aten::addmm +1 +1 +\S+ ms +\d+%", text)
    assert re.search(r"At its peak, a call holds \d+ MiB, mainly .* of parameters", text)


def test_a_warning_comes_first_and_idle_time_has_its_causes(printed):
    assert "(warning)" in printed(recordings.result("flattered_by_zeros")).partition("median")[0]
    assert "busy with getting data (" in printed(recordings.result("dataloader_starves_gpu"))


def test_work_with_no_model_is_unknown_and_its_reason_is_given_once(printed):
    text = printed(recordings.result("graph_breaks_from_logging"))
    assert re.search(r"y = fast\(x, g\) .* \?", text) and "not counted as zero" in text
    assert text.count("Declare the benchmark's flops") == 1


def test_a_result_without_counted_work_has_no_share_of_peak(printed):
    assert "of peak" not in printed(recordings.result(recordings.TRAINING))


def test_running_out_of_memory_shows_what_was_held(printed):
    text = printed(recordings.result("activations_do_not_fit"))
    assert re.search(r"When memory ran out, the code held \S+ GiB, mainly \S+ GiB of activations", text)


@pytest.mark.parametrize("name", ["GPT-2 training", "anomaly_detection_left_on"])
def test_a_terminal_of_80_columns_breaks_no_figure_or_heading(printed, monkeypatch, name):
    for setting, value in {"TTY_COMPATIBLE": "1", "COLUMNS": "80", "TERM": "dumb"}.items():
        monkeypatch.setenv(setting, value)
    lines = printed(recordings.result(name)).splitlines()
    assert max(map(len, lines)) <= 80
    start = next(number for number, line in enumerate(lines) if line.startswith("  module "))
    assert re.fullmatch(r" +module( +(host|waiting|kernels|of peak))+ *", lines[start])
    for row in lines[start + 1 : start + 10]:
        assert re.fullmatch(r" +\S+( +(\S+ [nµm]?s|\d+%\*?|–))+ *", row)
