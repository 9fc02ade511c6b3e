import pytest

from syncpoint.diagnose import conditions
from syncpoint.diagnose.conditions import BEFORE_START, GpuReading
from syncpoint.diagnose.device_metrics import against_wall, device_metrics

US = 1e-6


def events(microseconds, **changes):
    usual = {"held": True, "hold_was_ample": True, "discarded": 0, "reference": [3 * US] * 5}
    return usual | {"samples": [microseconds * US] * 5} | changes


def trace(busy, launches_block=False, **changes):
    call = {
        "busy": busy * US,
        "launches": 1,
        "stalls": 0,
        "slow_uploads": 0,
        "streams": 1,
        "graphs": 0,
    } | changes
    return {"calls": [call] * 3, "reference": [0.8 * US], "launches_block": launches_block}


def kinds(remarks):
    return [remark.kind for remark in remarks]


def test_the_pairs_cost_is_the_reference_less_its_own_time():
    found = device_metrics(events(3.1), trace(0.9))
    assert (found.pair_cost, found.median("gpu")) == pytest.approx((2.2 * US, 0.9 * US))
    assert found.notes == [] and found.unmeasured == {}


def test_without_a_trace_only_a_long_call_has_gpu():
    failed = {"error": "the profiler saw no kernels"}
    assert set(device_metrics(events(5), failed).unmeasured) == {"gpu", "busy", "launches", "stalls"}
    assert device_metrics(events(1003), failed).median("gpu") == pytest.approx(1000 * US)


def test_no_work_is_absent_rather_than_zero():
    found = device_metrics(events(1.25), trace(0, launches=0))
    assert set(found.unmeasured) == {"gpu", "busy"} and set(found.samples) == {"launches", "stalls"}


@pytest.mark.parametrize("microseconds", [1.25, 4])
def test_work_that_the_events_missed_leaves_gpu_absent(microseconds):
    found = device_metrics(events(microseconds), trace(500, launches=2, streams=2))
    assert set(found.unmeasured) == {"gpu"} and found.notes == []


def test_work_in_only_some_calls_is_not_called_no_work():
    sometimes = trace(0, launches=0) | {"calls": trace(0, launches=0)["calls"] + trace(9)["calls"]}
    assert "Only some calls" in device_metrics(events(1.25), sometimes).unmeasured["busy"]


@pytest.mark.parametrize(
    ("traced", "kind"), [(trace(20, launches=2, streams=2), "missed_stream"), (trace(10), "disagreement")]
)
def test_events_are_checked_against_the_trace(traced, kind):
    assert kinds(device_metrics(events(16), traced).notes) == [kind]


def test_gaps_between_kernels_are_no_disagreement():
    assert device_metrics(events(110), trace(80, launches=30)).notes == []


@pytest.mark.parametrize(
    ("traced", "cause", "stalls"),
    [
        (trace(50, stalls=2), "waits for the GPU", 2),
        (trace(50, slow_uploads=1), "waits for the GPU", 1),
        (trace(50, launches=1500), "more launches", 0),
        (trace(50, launches=4, launches_block=True), "CUDA_LAUNCH_BLOCKING", 4),
        (trace(50), "could not be held", None),
    ],
)
def test_a_broken_hold_is_explained(traced, cause, stalls):
    found = device_metrics(events(90, held=False), traced)
    assert cause in found.notes[0].message
    assert found.median("stalls") == stalls


def test_an_upload_under_a_hold_that_lasted_is_no_stall():
    assert device_metrics(events(50), trace(48, slow_uploads=1)).median("stalls") == 0


def test_a_staged_upload_is_not_taken_for_work_on_another_stream():
    found = device_metrics(events(49.6), trace(144.8, slow_uploads=1))
    assert found.unmeasured == {} and kinds(found.notes) == ["disagreement"]


def test_busy_above_wall_is_explained():
    assert kinds(against_wall(busy=3.14e-3, wall=1.48e-3)) == ["slower_rested"]
    assert against_wall(busy=2.03e-3, wall=2.02e-3) == []


def reading(phase, sm_mhz=1980, reasons=0, processes=1):
    return GpuReading(phase, sm_mhz, 3201, reasons, 40, processes)


def test_throttling_names_its_cause_and_the_clocks_that_it_touched():
    [found] = conditions.findings(
        [reading("wall"), reading("loop", 1480, 0x4), reading("gpu"), reading("trace")]
    )
    assert found.kind == "throttled"
    assert all(part in found.message for part in ("power cap", "1,480", "timing loop.", "taken rested"))


@pytest.mark.parametrize(
    "harmless",
    [
        reading("wall", 345, 0x1),
        reading("wall", 1980, 0x4),
        reading("setup", 1400, 0x4),
        reading("setup", processes=2),
    ],
)
def test_idleness_a_bare_flag_and_the_set_up_raise_no_alarm(harmless):
    assert conditions.findings([reading(BEFORE_START, processes=0), harmless, reading("gpu")]) == []


def test_a_second_process_is_flagged():
    assert kinds(conditions.findings([reading("wall"), reading("gpu", processes=2)])) == ["shared_gpu"]


def test_what_the_driver_hides_is_not_passed_as_clean():
    assert kinds(conditions.blind_spots([reading("wall", reasons=None, processes=0)])) == ["unobserved"] * 2
    assert conditions.blind_spots([reading("wall")]) == []


def test_a_card_that_always_runs_at_its_cap_was_not_slowed():
    assert conditions.findings([reading(phase, 1590, 0x4) for phase in ("setup", "wall", "gpu")]) == []
