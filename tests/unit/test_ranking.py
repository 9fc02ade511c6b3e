"""How implementations are ordered, tied and rejected, and what a list in `against` may be."""

import math
import random

import pytest

from syncpoint.cli.ranking_view import print_ranking
from syncpoint.compare import ranking, ranking_caveats
from syncpoint.contract.benchmark import BenchmarkSpec
from syncpoint.contract.comparison import OutputCheck
from syncpoint.contract.parsing import InvalidInputError, validate_job
from syncpoint.contract.ranking import RankedTime, Ranking
from syncpoint.contract.result import Metric, Result
from syncpoint.runner import output_vote
from syncpoint.web.job_form import FormError, JobForm
from tests.support import recordings


def on_a_gpu(**seconds):
    metrics = {
        name: Metric(median=one, low=one, high=one, p90=one, p99=one, count=9)
        for name, one in seconds.items()
    }
    return Result(benchmark="b", params={}, device="H200", device_type="cuda", metrics=metrics)


def interleaved(chance, seconds, between_processes=0.0106):
    """One round on a host whose speed wanders by a quarter. The default is the GPU's noise floor."""
    contest = ranking.Contest({name: on_a_gpu(wall=one) for name, one in seconds.items()}, "wall")
    host = [math.exp(chance.gauss(0, 0.25)) for _ in range(20)]
    own = {name: one * math.exp(chance.gauss(0, between_processes)) for name, one in seconds.items()}
    contest.add_interleaved(
        {name: [one * speed * math.exp(chance.gauss(0, 0.02)) for speed in host] for name, one in own.items()}
    )
    return [place.rank for place in ranking.places(contest.times()).values()]


def test_equal_implementations_are_rarely_ordered_and_a_tenth_is_seen_through_a_wandering_host():
    chance = random.Random(0)
    equal = [interleaved(chance, {"a": 1, "b": 1, "c": 1}) for _ in range(500)]
    apart = [interleaved(chance, {"a": 1.1, "b": 1, "c": 3}) for _ in range(500)]
    assert equal.count([1, 1, 1]) >= 485 and apart.count([2, 1, 3]) >= 490


def test_a_rank_counts_those_that_are_surely_faster_and_a_rejected_one_moves_none():
    values = {"a": 1.0, "b": 1.05, "c": 1.1, "d": 2.0, "wrong": 0.5}
    times = {name: RankedTime(value=one, low=one - 0.03, high=one + 0.03) for name, one in values.items()}
    places = ranking.places(times, rejected=["wrong"]).values()
    assert [(one.rank, one.tied_with, one.ratio) for one in places] == [
        (1, ["b"], 1),
        (1, ["a", "c"], 1.05),
        (2, ["b"], 1.1),
        (4, [], 2),
        (None, [], 0.5),
    ]
    assert ranking.has_narrow_lead({name: times[name] for name in "ac"})
    assert not ranking.has_narrow_lead({name: times[name] for name in "abd"})


def test_alone_only_times_that_the_gpu_bounds_are_told_apart():
    def ranks(metric, busy_share):
        results = {one: on_a_gpu(wall=one, busy=one * busy_share) for one in (1e-3, 1.2e-3)}
        contest = ranking.Contest({str(name): one for name, one in results.items()}, metric)
        return [place.rank for place in ranking.places(contest.times()).values()]

    assert [ranks("wall", 0.99), ranks("wall", 0.1), ranks("busy", 0.1)] == [[1, 2], [1, 1], [1, 2]]


def ranked(results, metric="wall"):
    places = ranking.places(ranking.Contest(results, metric).times())
    return Ranking(metric=metric, method="apart", processes=1, places=list(places.values()))


def test_a_winner_whose_kernels_are_slower_is_pointed_out():
    results = {"eager": on_a_gpu(wall=9e-6, busy=4e-6), "triton": on_a_gpu(wall=40e-6, busy=2e-6)}
    said = ranking_caveats.of(ranked(results), results, BenchmarkSpec(name="eager", stmt="1"))
    assert list(said) == ["By busy, which leaves out Python and launching, triton would come first."]


def test_a_gpus_table_has_busy_and_the_rates_and_fits_a_terminal(capsys, monkeypatch):
    counted = [name for name in recordings.names() if "flop_rate" in recordings.result(name).metrics][:2]
    results = {name: recordings.result(name) for name in counted}
    first, second = results.values()
    result = first.model_copy(update={"ranking": ranked(results), "baselines": [second]})
    print_ranking({0: result})
    [headings] = [line.split() for line in capsys.readouterr().out.splitlines() if "vs fastest" in line]
    assert {"wall", "busy", "flop_rate", "bandwidth", "efficiency", "memory", "outputs"} <= set(headings)

    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "80")
    print_ranking({0: result})
    [headings] = [line for line in capsys.readouterr().out.splitlines() if "outputs" in line]
    assert "busy" in headings and "flop_rate" in headings and "memory" not in headings


@pytest.mark.parametrize(
    ("outputs", "reference", "differing", "checks"),
    [
        ([1, 1, 1], "0", [], 2),
        ([1, 1, 2], "0", ["2"], 2),
        ([2, 1, 1], "1", ["0"], 4),
        ([1, 2], "0", ["1"], 2),
        ([math.nan, 1], "1", ["0"], 2),
        ([1, 2, 3], "0", ["1", "2"], 6),
    ],
)
def test_the_first_is_the_reference_unless_it_is_outvoted_or_gives_nan(outputs, reference, differing, checks):
    asked = []

    def check(old, new):
        asked.append((old, new))
        before, after = outputs[int(old)], outputs[int(new)]
        return OutputCheck(agree=before == after, message="", non_finite=math.isnan(after))

    vote = output_vote.hold([str(index) for index in range(len(outputs))], check)
    assert (vote.reference, vote.differing, len(asked)) == (reference, differing, checks)


def job(**benchmark):
    return validate_job({"project": "p", "benchmarks": [{"name": "b", "stmt": "f(n)"} | benchmark]})


def test_an_entry_without_a_name_is_named_by_what_it_changes():
    entries = [{"stmt": "y = 1\ng(n)"}, {"params": {"n": True}, "env": {"A": 1}}, {}, {"stmt": "b"}]
    [case] = job(params={"n": 1}, against=[*entries, {"name": "baseline 3"}]).cases()
    names = [one.benchmark.name for one in case.baselines]
    assert names == ["g(n)", "n=true, A=1", "baseline 3'", "baseline 4", "baseline 3"]
    assert case.baseline is None and case.baselines[1].params == {"n": True}


@pytest.mark.parametrize(
    ("benchmark", "field", "message"),
    [
        ({"against": []}, ".against", "must list from 1 to 11"),
        ({"against": [{}] * 12}, ".against", "must list from 1 to 11"),
        ({"against": ["g(n)"]}, ".against[0]", "should be a JSON object"),
        ({"against": [{}, {"stnt": "1"}]}, ".against[1].stnt", "did you mean stmt?"),
        ({"against": [{"nmae": "1"}]}, ".against[0].nmae", "did you mean name?"),
        ({"against": [{"name": "x"}, {"name": "x"}]}, ".against[1].name", "is already the name"),
        ({"against": [{"name": "b"}]}, ".against[0].name", "is already the name"),
        ({"against": [{}, {"params": {"m": 1}}]}, ".against[1]", "has the parameter m"),
        ({"against": [{"params": {"n": [1, 2]}}]}, ".against[0].params", "exactly one value"),
        ({"against": {"name": "x"}}, ".against.name", "is for the entries of a list"),
        ({"against": [{}], "tune": True}, ".against", "cannot be combined with tune"),
        ({"against": [{}], "params": {"n": list(range(501))}}, "", "1,002 combinations are more"),
        ({"rank_by": "loop"}, ".rank_by", "should be 'wall' or 'busy'"),
        ({"latency_limit": 1}, ".latency_limit", "applies only to a model"),
        ({"latency_limit": "soon", "items": 1}, ".latency_limit", 'as in "50 ms"'),
        ({"latency_limit": "0 ms", "items": 1}, ".latency_limit", "greater than 0"),
        ({"latency_limit": 1, "items": 1, "l2": "cold"}, ".latency_limit", "gives no throughput"),
        ({"stmt": None, "model": "timm:x", "params": {"channels_last": 1}}, ".params", "true or false"),
    ],
)
def test_a_mistake_is_reported_once_at_its_field(benchmark, field, message):
    with pytest.raises(InvalidInputError) as raised:
        job(**benchmark)
    [error] = raised.value.fields
    assert error.field == (f"benchmarks[0]{field}" if field else "benchmarks") and message in error.message


def test_the_form_marks_the_entry_that_is_wrong_and_moves_the_rest_up_when_one_is_removed():
    form = JobForm.of(job(against=[{"stmt": "1"}, {"stmt": "2", "name": "two"}, {"stmt": "3"}]))
    with pytest.raises(FormError) as raised:
        form.model_copy(update={"against2_stmt": "(", "against3_name": "two"}).to_spec()
    assert raised.value.by_field.keys() == {"against2_stmt", "against3_name"}

    shorter = form.without_baseline("against_")
    assert shorter.to_spec() == job(against=[{"stmt": "2", "name": "two"}, {"stmt": "3"}])
    assert shorter.with_another_baseline().to_spec().benchmarks[0].against[2].stmt is None
    assert shorter.without_baseline("against2_").to_spec() == job(against={"stmt": "2"})
