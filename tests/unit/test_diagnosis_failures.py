"""A diagnosis never costs a result its timings, and never passes for clean when it did not run."""

import pytest

from syncpoint.diagnose import findings
from syncpoint.protocol.failures import Failure
from tests.support import recordings


def without_diagnosis():
    recording = recordings.load("item")
    del recording["outcome"]["observations"]["profile"]
    return recording


def assert_only_timed(built, reason):
    result, timeline = built
    assert result.metrics == recordings.result("item").metrics and result.error is None
    assert result.diagnosis is timeline is None and reason in result.undiagnosed
    assert "not checked" in result.undiagnosed


@pytest.mark.parametrize("kind", ["crash", "timeout", "exception", "out_of_memory", "output"])
def test_a_process_that_ends_in_the_diagnosis(kind):
    assert_only_timed(recordings.build(without_diagnosis(), failure=Failure(kind, "The cause")), "The cause")


def test_a_diagnosis_that_is_turned_off():
    recording = without_diagnosis()
    recording["benchmark"]["diagnose"] = False
    assert_only_timed(recordings.build(recording), "diagnose is off")


def test_a_profiler_that_fails():
    recording = recordings.load("item")
    recording["outcome"]["observations"]["profile"] = recordings.profiler_failure("the profiler lost kernels")
    assert_only_timed(recordings.build(recording), "lost kernels")


def test_a_profile_that_cannot_be_analysed():
    recording = recordings.load("item")
    recording["outcome"]["observations"]["profile"]["isolated"] = []
    assert_only_timed(recordings.build(recording), "analysis failed")


def test_a_detector_that_fails(monkeypatch):
    recordings.result("item")
    monkeypatch.setattr(findings.memory_growth, "detect", lambda context: 1 / 0)
    assert_only_timed(recordings.build(recordings.load("item")), "ZeroDivisionError")


def test_a_rare_stall_that_no_profiled_call_had_is_said():
    recording = recordings.load("gpu_index")
    recording["outcome"]["observations"]["trace"]["calls"][0]["blocking_calls"] = 1
    result, _ = recordings.build(recording)
    assert result.diagnosis.host_waits and "never" not in result.diagnosis.summary
    assert any("line is not known" in note.message for note in result.notes)


def test_a_blocking_kernel_that_ended_early_for_no_known_reason_is_not_called_asynchronous():
    recording = recordings.load("gpu_index")
    recording["outcome"]["observations"]["events"]["stayed_blocked"] = False
    result, _ = recordings.build(recording)
    assert "stalls" in result.unmeasured and "seems to wait" in result.diagnosis.summary
