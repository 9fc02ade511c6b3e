"""A script as it is described, and the statistics of its steps."""

import random
import shlex
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from pytest import approx

from syncpoint.contract.script import Script
from syncpoint.diagnose.script import periodic
from syncpoint.estimate import mean_margin
from syncpoint.protocol.script import SAMPLE_SECONDS, Sample, Step
from syncpoint.protocol.trace import StackFrame

MAIN = StackFrame(None, "train.py", 50, "<module>", "main()", is_users=True)
FORWARD, UPDATE, PRINT, PLOT = (
    StackFrame(MAIN, "train.py", line, "main", code, is_users=True)
    for line, code in enumerate(["loss = model(x)", "optimizer.step()", "print(loss)", "plot()"], 10)
)


@given(st.lists(st.text(st.characters(exclude_characters="\0\\", exclude_categories=["Cs"])), max_size=5))
def test_a_command_is_read_back_as_it_was_written(arguments):
    script = Script(file="my train.py", args=arguments)
    assert Script.model_validate(script.command({})) == script
    assert shlex.split(script.command({})) == ["my train.py", *arguments]


@pytest.mark.parametrize("command", ["-m pkg.train --n 1", "python3 -m pkg.train \\\r\n  --n 1"])
def test_a_command_may_be_pasted_from_a_shell(command):
    assert Script.model_validate(command) == Script(module="pkg.train", args=["--n", 1])


def test_only_a_parameters_name_is_replaced_in_the_arguments():
    script = Script(file="a.py", args=["--n={n}", '{"a": {b}}', "{name}"])
    assert script.arguments({"n": 8, "name": "{n}"}) == ["--n=8", '{"a": {b}}', "{n}"]


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({}, "needs a file, a module or code"),
        ({"module": "a", "file": "b.py"}, "not both"),
        ({"code": "1", "file": "../b.py"}, "only a name"),
        ("train.py 'open", "no closing quotation"),
        ("torchrun train.py", "without torchrun"),
    ],
)
def test_a_mistake_is_named(given, error):
    with pytest.raises(ValidationError, match=error):
        Script.model_validate(given)


def test_the_means_interval_covers_the_truth_for_steps_that_come_in_bursts():
    generator, covered = random.Random(0), 0
    for _ in range(300):
        times = [generator.gauss(0.1 if step % 4 == 0 else 0.02, 0.002) for step in range(200)]
        covered += abs(statistics.fmean(times) - 0.04) <= mean_margin(times)
    assert 0.9 < covered / 300 < 0.99


def sampled(steps):
    """Takes each step as its frames and their seconds, and looks at them as the sampler would."""
    samples, now, due = [], 0.0, SAMPLE_SECONDS
    for position, parts in enumerate(steps):
        for frame, seconds in parts:
            now += seconds
            while due < now:
                samples.append(Sample(position, SAMPLE_SECONDS, frame))
                due += SAMPLE_SECONDS
    return periodic.find([Step(sum(seconds for _, seconds in parts)) for parts in steps], samples)


def usual(generator):
    return [(FORWARD, generator.gauss(0.02, 0.0002)), (UPDATE, generator.gauss(0.001, 0.00002))]


@pytest.mark.parametrize("seed", range(20))
def test_a_host_that_hiccups_has_no_periodic_work(seed):
    generator = random.Random(seed)
    steps = [usual(generator) for _ in range(200)]
    for parts in generator.sample(steps, 10):
        parts.append((generator.choice([FORWARD, UPDATE, PLOT]), generator.uniform(0.005, 0.1)))
    assert sampled(steps) == []


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize(("frame", "kind", "seconds"), [(PRINT, "logging", 0.005), (PLOT, "other", 0.05)])
def test_regular_work_is_found_even_if_most_samples_miss_it(seed, frame, kind, seconds):
    generator = random.Random(seed)
    [work] = sampled([usual(generator) + [(frame, seconds)] * (step % 10 == 3) for step in range(200)])
    assert (work.kind, work.line, work.every) == (kind, frame.line, 10)
    assert work.share == approx(seconds / (0.21 + seconds), rel=0.1)


def test_waiting_for_a_gpu_that_is_behind_is_not_charged_to_the_line_that_waits():
    steps = [Step(0.12 if step % 50 == 0 else 0.02) for step in range(200)]
    saving = StackFrame(MAIN, "train.py", 20, "main", "torch.save(model, file)", is_users=True)
    samples = [Sample(step, 0.02, FORWARD) for step in range(200) if step % 50]
    samples += [Sample(step, *one) for step in range(0, 200, 50) for one in ((0.5, PRINT), (0.1, saving))]
    [work] = periodic.find(steps, samples)
    assert (work.kind, work.seconds) == ("checkpoint", approx(0.1))


def test_an_evaluation_within_a_print_is_known_even_if_the_samples_saw_only_its_loader():
    steps = [
        Step(0.12, model_calls=5) if step % 50 == 0 else Step(0.02, model_calls=1) for step in range(200)
    ]
    loading = StackFrame(PRINT, "torch/utils/data/dataloader.py", 1, "__next__", "", is_users=False)
    samples = [Sample(step, 0.02, FORWARD) for step in range(200)]
    [work] = periodic.find(steps, samples + [Sample(step, 0.1, loading) for step in range(0, 200, 50)])
    assert (work.kind, work.line) == ("evaluation", PRINT.line)


def test_brief_work_that_was_seen_twice_is_given_no_rhythm():
    generator = random.Random(0)
    [work] = sampled([usual(generator) + [(PRINT, 0.018)] * (step in (20, 120)) for step in range(200)])
    assert (work.steps, work.every, work.may_be_missed) == ([20, 120], None, True)
