"""Named causes, FLOPs, efficiency and memory, from what a real GPU recorded."""

import json

import pytest

from syncpoint.contract.findings import KINDS, LARGE_SAVING, Rank
from tests.fixtures.tuned_workloads import COUNTED, TUNED
from tests.support import causes, recordings
from tests.support.recordings import result

# Its calls still make cyclic garbage, which a shorter pause collects.
CURED = [case["name"] for case in causes.FIXABLE if case["name"] != "python_gc_pauses"]
MODELS = [benchmark["name"] for benchmark, _ in COUNTED]


def first(name):
    return result(name).findings[0]


def loop(name):
    return result(name).metrics["loop"].median


@pytest.mark.parametrize("name", causes.BY_NAME)
def test_the_first_finding_names_the_cause_its_line_and_a_fix(name):
    assert causes.faults(causes.BY_NAME[name], result(name)) == []


@pytest.mark.parametrize("name", CURED)
def test_the_fixed_form_loses_the_finding_and_saves_about_what_was_claimed(name):
    assert causes.faults_of_fix(causes.BY_NAME[name], result(f"{name}, fixed")) == []
    claimed = result(name).findings and first(name).saving
    assert not claimed or loop(name) - loop(f"{name}, fixed") > 0.75 * claimed


@pytest.mark.parametrize(
    ("name", "said", "unsaid"),
    [
        ("tf32_off", ['set_float32_matmul_precision("high")', "lines 1 and 2"], []),
        ("vocab_not_multiple_of_8", ["50257", "50304", "lines 2 and 4"], []),
        ("sdpa_math_fallback", ["math backend", "grouped heads", "over 256", "repeat_interleave(4, 1)"], []),
        ("accidental_float64", ["`density`"], []),
        ("graph_breaks_from_logging", ["3 graph breaks", "lines 5, 7 and 9 of the set-up"], []),
        ("dataloader_starves_gpu", ["DataLoader", "whole batches"], ["CUDA graph", "launch"]),
        ("images_with_too_few_workers", ["2 workers", "Raise num_workers"], ["persistent_workers"]),
        ("mask_built_on_cpu", ["Line 3 then uploads 16.0 MiB, with a blocking copy"], []),
        ("kv_cache_by_cat", ["lines 3 and 4", "aten::cat"], []),
        ("anomaly_detection_left_on", ["set_detect_anomaly"], [".item()", "loss.detach()", "CUDA graph"]),
        ("pyg_pool_without_size", ["size="], []),
        ("allocator_retries", ["lines 1 and 4", "one stream"], ["empty_cache"]),
        ("leak_through_kept_graph", ["512 KiB", "`totals['loss']`", "detach"], []),
        ("losses_kept_in_a_list", ["`losses` keeps each call's autograd graph"], []),
        ("cuda_graphs_skipped", ["cache[i].copy_(t)", "mark_static_address"], ["reduce-overhead"]),
        ("python_gc_pauses", ["gc.freeze()"], []),
        ("python_gc_pauses, fixed", ["frozen already"], ["gc.freeze()"]),
        ("flattered_by_zeros", ["`a` and `b`"], []),
        ("memoised_result", ["launch none"], []),
    ],
)
def test_what_is_said(name, said, unsaid):
    assert [text for text in said if text not in f"{first(name).message} {first(name).fix}"] == []
    advice = " ".join(finding.fix or "" for finding in result(name).findings)
    assert [text for text in unsaid if text in advice] == []


def test_the_summary_starts_with_the_largest_saving_and_findings_go_by_it():
    savings = [finding.saving for finding in result("anomaly_detection_left_on").findings if finding.saving]
    assert len(savings) > 2 and savings == sorted(savings, reverse=True)
    assert result("tf32_off").diagnosis.summary.startswith("Float32 without tensor cores on line")


def test_a_warm_l2_finding_gives_the_cold_figure():
    assert "with a cold cache" in first("flattered_by_l2").message


def test_compiled_code_says_how_many_matmuls_ran():
    assert any("ran 1 matmul" in note.message for note in result("compiled_dead_code").notes)


def test_idle_time_is_charged_to_what_the_host_did():
    for name, cause in (
        ("images_without_workers", "input"),
        ("slow_python_between_launches", "python"),
        ("optimizer_loops_over_tensors", "launching"),
        ("pyg_pool_without_size", "stalls"),
    ):
        idle = dict(result(name).diagnosis.idle)
        assert max(idle, key=idle.get) == cause and sum(idle.values()) < loop(name)


@pytest.mark.parametrize("name", TUNED)
def test_tuned_code_gets_no_large_claim_and_no_warning(name):
    for finding in result(name).findings:
        assert KINDS[finding.kind].rank >= Rank.SLOWDOWN and (finding.saving or 0) < LARGE_SAVING * loop(name)


@pytest.mark.parametrize(("benchmark", "expected"), COUNTED, ids=MODELS)
def test_a_models_flops_are_those_of_its_architecture(benchmark, expected):
    found = result(benchmark["name"])
    diagnosis, flops = found.diagnosis, found.metrics["flops"].median
    assert (
        flops == pytest.approx(expected, rel=0.03) and diagnosis.total.unmodelled < 0.1 * diagnosis.total.gpu
    )
    assert sum(line.flops or 0 for line in diagnosis.lines) == pytest.approx(flops, rel=0.001)
    model = diagnosis.modules[0]
    assert model.forward.flops + (model.backward.flops or 0) == pytest.approx(flops, rel=0.01)


def test_efficiency_with_a_cold_l2():
    cold = {
        name: result(name).metrics["efficiency"].median
        for name in recordings.names()
        if name.endswith(", cold")
    }
    assert len(cold) > 20 and max(cold.values()) <= 1.05
    assert min(cold["bf16 matmul, 8192, cold"], cold["a + b, 64M floats, cold"]) >= 0.85


def test_a_kernel_with_no_model_is_not_counted_as_no_work():
    compiled, declared = result("compiled gated activation"), result("declared_bytes_too_many, fixed")
    assert compiled.diagnosis.total.unmodelled == compiled.diagnosis.total.gpu
    assert "flops" not in compiled.metrics and "100% of the GPU's time" in compiled.unmeasured["efficiency"]
    assert 0.85 < declared.metrics["efficiency"].median < 1 and "flops" not in declared.metrics
    assert "efficiency" not in result("declared_bytes_too_many").metrics


@pytest.mark.parametrize("name", [*MODELS, *TUNED, "accidental_float64", "kv_cache_by_cat"])
def test_memory_by_line_adds_up_to_the_metric(name):
    lines = result(name).diagnosis.memory.lines
    assert sum(line.bytes for line in lines) == pytest.approx(result(name).metrics["memory"].median, rel=0.01)


def test_a_training_steps_memory_by_category_and_module():
    memory, parameters = result("GPT-2 training").diagnosis.memory, 4 * 124_439_808
    assert memory.categories["parameters"] == pytest.approx(parameters, rel=0.02)
    assert memory.categories["optimizer_state"] == pytest.approx(2 * parameters, rel=0.02)
    assert max(memory.categories, key=memory.categories.get) == "activations"
    assert max(step.categories.get("gradients", 0) for step in memory.steps) == pytest.approx(
        parameters, rel=0.02
    )
    assert memory.modules[0].name == "model" and memory.modules[0].bytes > memory.peak / 2


def test_running_out_of_memory_shows_what_was_held():
    held = result("activations_do_not_fit").memory_at_failure
    assert (held.lines[0].line, list(held.lines[0].categories)) == (2, ["activations"])
    assert not result("activations_do_not_fit").findings
    assert (
        first("outputs_pile_up").kind == "memory_growth"
        and "ran out after" in first("outputs_pile_up").message
    )


def edited(name, **observations):
    recording = recordings.load(name)
    recording["outcome"]["observations"] |= observations
    return {finding.kind: finding for finding in recordings.build(recording)[0].findings}


def test_a_loaders_wait_within_a_gpu_bound_call_is_counted_once():
    host = recordings.load("ViT-B/16 forward")["outcome"]["observations"]["host"]
    host["samples"] = [seconds + 0.014 for seconds in host["samples"]]
    wait = [0.014, 0, loop("ViT-B/16 forward"), None, ["Images", 0, 8, False]]
    savings = [
        edited("ViT-B/16 forward", host=host, input_wait=one)["no_tensor_cores"].saving
        for one in (None, wait)
    ]
    assert savings[0] == savings[1] > 0.01


def test_the_wait_for_data_is_claimed_by_no_other_finding():
    found = edited("images_without_workers", detects_anomalies=True)
    assert found["anomaly_detection"].saving + found["input_bound"].saving < loop("images_without_workers")


@pytest.mark.parametrize(
    ("starting", "loader", "said"),
    [
        (0, ["Images", 8, 64, True], "Raise num_workers to about 12."),
        (0, ["Images", 12, 64, True], "More workers will not help"),
        (0.09, ["Images", 4, 64, True], "make the iterator once"),
        (0, ["Stream", 0, 64, False, True], "get_worker_info()"),
    ],
)
def test_workers_are_advised_only_where_they_help(starting, loader, said):
    name = "images_without_workers"
    environment = result(name).environment | {"cpu_count": 12}
    wait = [0.095, starting, 0.1, None, loader]
    finding = edited(name, environment=environment, input_wait=wait)["input_bound"]
    assert said in f"{finding.fix} {finding.risk}"


def test_graph_breaks_are_not_reported_for_a_call_that_runs_the_function_uncompiled():
    text = json.dumps(recordings.load("graph_break_in_a_loop")).replace("torch/_dynamo/eval_frame", "other")
    assert "graph_break" not in recordings.build(json.loads(text))[0].kinds


@pytest.mark.parametrize("name", [*MODELS, *TUNED])
def test_no_long_operator_beats_its_peak(name):
    rows = [row for row in result(name).diagnosis.operators if row.gpu / row.count > 50e-6]
    assert [row for row in rows if (row.efficiency or 0) > 1.05] == []


def test_running_out_of_memory_after_level_calls_is_not_growth():
    recording = recordings.load("outputs_pile_up")
    readings = recording["outcome"]["observations"]["allocator"]
    readings.insert(1, [100, *readings[0][1:]])
    assert recordings.build(recording)[0].findings == []


@pytest.mark.parametrize("name", [case["name"] for case in causes.BY_NAME.values() if case["finding"]])
def test_in_a_repository_a_finding_has_its_file(name):
    built = recordings.build(recordings.as_repository(name))[0]
    [finding, *_] = [one for one in built.findings if one.kind == causes.BY_NAME[name]["finding"]]
    assert finding.line is None or finding.file in ("benchmarks/bench_a.py", "src/model.py")
