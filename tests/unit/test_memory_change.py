"""A change in peak memory is charged to the line that caused it, or to none."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from syncpoint.compare.judgement import of_stored
from syncpoint.contract.comparison import Comparison
from syncpoint.contract.gate import Thresholds
from syncpoint.contract.memory import LineMemory
from syncpoint.report import comparison, gate, memory_change
from tests.support import recordings
from tests.support.histories import altered
from tests.support.peaks import MIB, Step, result_of, training


def compare(old, new, **thresholds):
    return of_stored(old, new, Thresholds(wall="off", **thresholds))


def blamed(old, new):
    return [(line.line, line.added // MIB) for line in compare(old, new).memory.lines if line.explains]


def test_the_line_that_grew_is_named_although_every_line_has_moved():
    compared = compare(training(), training(hidden=600, first_line=2))
    assert comparison.headline(compared).startswith("Slower: memory +22%, mostly at src/model.py:3.")
    assert memory_change.details(compared) == [
        "src/model.py:3 holds 200 MiB more at the peak, in activations (400 MiB → 600 MiB).",
        "    h = net.encode(x)",
        "The profiled call's peak rose by 200 MiB: activations +200 MiB.",
    ]
    assert Comparison.model_validate_json(compared.model_dump_json()) == compared


def test_a_fall_names_the_line_that_shrank_or_was_removed():
    assert blamed(training(hidden=600), training()) == [(2, -200)]
    kept = Step("y = f(x)", 100)
    compared = compare(result_of(kept, Step("log.append(y.clone())", 50)), result_of(kept))
    assert memory_change.lead(compared.memory) == (
        "src/model.py:2 of the baseline held 50.0 MiB of activations at the peak, and no longer does."
    )


@pytest.mark.parametrize("code", ["h = net.encode(x, wide=True)", "states = other_way()"])
def test_an_edited_line_is_charged_only_with_its_growth(code):
    first, last = Step("x = load()", 10), Step("y = head(h)", 10)
    old, new = (result_of(first, Step(*one), last) for one in (("h = net.encode(x)", 400), (code, 500)))
    [line] = compare(old, new).memory.lines
    assert (line.code, line.baseline_code, line.added, line.explains) == (
        code,
        "h = net.encode(x)",
        100 * MIB,
        True,
    )


@pytest.mark.parametrize("code", ["mask = build(x)", "self.m = make_it()"])
def test_an_allocation_that_moved_to_another_file_is_not_blamed(code):
    old = result_of(Step("mask = build(x)", 900), Step("y = f(x)", 100))
    new = result_of(Step(code, 900, file="src/masks.py"), Step("y = f(x)", 200))
    assert (1, 900) not in blamed(old, new)


def test_copies_of_a_line_are_told_apart():
    def layers(*sizes):
        return result_of(*(Step("x = layer(x)", size) for size in sizes))

    assert blamed(layers(100, 200, 300), layers(100, 250, 300)) == [(2, 50)]
    assert blamed(layers(100, 300), layers(70, 100, 300)) == [(1, 70)]


def test_a_peak_that_moved_blames_no_line_for_merely_being_alive_there():
    compared = compare(training(), training(scratch=600))
    assert not any(line.explains for line in compared.memory.lines)
    assert "mostly" not in comparison.headline(compared)
    assert memory_change.details(compared) == [
        "No line is named for the change in memory, since the two peaks hold different lines' tensors.",
        "The most that is new at the peak is from src/model.py:5 (temporaries +600 MiB) and "
        "src/model.py:4 (gradients +200 MiB), but the baseline may hold some of that at another moment.",
        "The profiled call's peak rose by 100 MiB: activations −700 MiB; temporaries +600 MiB; "
        "gradients +200 MiB. It moved from src/model.py:3 of the baseline to src/model.py:5. "
        "Other lines hold 700 MiB less at the new peak.",
    ]


def test_a_trifle_does_not_stand_for_a_change_whose_peak_moved():
    change = compare(training(), training(scratch=600, weights=205)).memory
    assert [line.added // MIB for line in change.lines if line.explains] == [5]
    assert memory_change.lead(change).startswith("No line is named")


def test_growth_that_no_move_of_the_peak_could_explain_is_named():
    assert blamed(training(), training(scratch=2000)) == [(5, 2000)]


def test_parameters_are_named_wherever_the_peak_is():
    forward, step = Step("y = net(x)", 700, until="y = net(x)"), Step("opt.step()", 690, "temporaries")
    old = result_of(Step("net = Net()", 200, "parameters"), forward, step)
    new = result_of(Step("net = Net()", 300, "parameters"), forward, step._replace(mib=710))
    assert blamed(old, new) == [(1, 100)]


@settings(max_examples=150, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 500), st.integers(0, 8), st.sampled_from(["activations"] * 3 + ["parameters"])
        ),
        min_size=2,
        max_size=8,
    ),
    st.integers(0, 7),
    st.integers(20, 900),
)
def test_no_other_line_is_ever_blamed_for_one_lines_change(tensors, chosen, added):
    count = len(tensors)
    steps = [
        Step(f"t{index} = f()", mib + 1, category, f"t{min(index + life, count - 1)} = f()")
        for index, (mib, life, category) in enumerate(tensors)
    ]
    old, index = result_of(*steps), chosen % count
    steps[index] = steps[index]._replace(mib=steps[index].mib + added)
    new = result_of(*steps, first_line=4)
    for change in (compare(old, new).memory, compare(new, old).memory):
        assert {line.code for line in (change.lines if change else ()) if line.explains} <= {
            steps[index].code
        }


def test_a_line_near_the_cut_of_a_long_list_is_not_new():
    old = result_of(Step("a = f()", 100), Step("b = g()", 10), Step("c = h()", 10))
    new = result_of(Step("a = f()", 120), Step("b = g()", 10), Step("c = h()", 10))
    rest = LineMemory(
        file=None,
        line=None,
        code="Others",
        bytes=10 * MIB,
        categories={"activations": 10 * MIB},
        is_remainder=True,
    )
    old.diagnosis.memory.lines[-1] = rest
    new.diagnosis.memory.lines.append(rest)
    assert blamed(old, new) == [(1, 20)]


def test_no_line_is_named_if_the_profiled_calls_do_not_show_the_change():
    compared = compare(training(), altered(training(hidden=420), {"memory": 2}))
    assert (compared.memory.reproduced, compared.memory.lines) == (False, [])
    assert "the profiled calls peak at 900 MiB and 920 MiB" in memory_change.lead(compared.memory)


def test_amounts_that_differ_from_the_metrics_change_are_called_rough():
    compared = compare(training(), altered(training(hidden=600), {"memory": 1050 / 1100}))
    assert memory_change.details(compared)[-1].endswith("differ by 150 MiB, so these amounts are rough.")


def test_an_older_result_gets_its_verdict_and_says_why_it_has_no_line():
    old = training()
    old.diagnosis.memory = None
    compared = compare(old, training(hidden=600))
    assert (compared.verdict, compared.memory) == ("slower", None)
    assert "a side has no record of its allocations" in gate.changes(compared)[0]


@pytest.mark.parametrize(("hidden", "threshold"), [(420, None), (600, "off")])
def test_the_gate_keeps_quiet_about_memory_that_it_allows(hidden, threshold):
    new = training(hidden=hidden)
    new.comparison = compare(training(), new, memory=threshold)
    assert new.comparison.memory and gate.remarks(new) == []


def test_rounding_is_no_change():
    assert compare(training(), training(hidden=404)).memory is None


@pytest.mark.parametrize(
    ("name", "code", "kinds"),
    [
        ("sdpa_math_fallback", "scaled_dot_product_attention", "activations"),
        ("kv_cache_by_cat", "torch.cat", "activations"),
        ("unfused_adamw", "opt.step()", "temporaries"),
        ("weights_cast_in_every_call", "torch.nn.Linear", "parameters"),
    ],
)
def test_recorded_changes_name_their_line_either_way(name, code, kinds):
    large, small = recordings.result(name), recordings.result(f"{name}, fixed")
    for sides in ((small, large), (large, small)):
        named = memory_change.named(compare(*sides).memory)
        assert any(code in line.code and memory_change.kinds(line) == kinds for line in named)
