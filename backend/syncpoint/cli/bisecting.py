"""Runs one bisection: compares the ends, searches each metric that differs, and keeps the server informed."""

import math
import secrets
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from syncpoint.ci import CiError, commit_line
from syncpoint.cli.past_commits import PastCommits, StoppedError, UnusableCommitError
from syncpoint.cli.terminal import notice
from syncpoint.compare import bisection
from syncpoint.compare.bisection import Effect, Search, Step
from syncpoint.contract.benchmark import Case
from syncpoint.contract.bisection import (
    LONGEST_SENTENCE,
    Bisection,
    BisectionStatus,
    BisectionUpdate,
    Commit,
    Compared,
    Course,
    Culprit,
    Range,
)
from syncpoint.contract.comparison import Comparison, MetricChange
from syncpoint.contract.gate import Thresholds
from syncpoint.contract.job import Job
from syncpoint.contract.metrics import METRICS, OFF, depends_on_host, gated
from syncpoint.contract.narrowing import device_of, narrowed
from syncpoint.report import bisection as words
from syncpoint.report import comparison
from syncpoint.report.units import joined, plural, printable, short_commit

_NAMED_FILES = 8
# The fields of a suite that choose the benchmarks. The others of its layout are each commit's own.
_CHOOSING = ("paths", "scripts")
_SPREAD = "It may be spread over several, or be noise. A lower --threshold finds smaller steps."


class Question(NamedTuple):
    good: str
    bad: str
    # Without them, every gated metric at its own threshold.
    metric: str | None = None
    threshold: float | None = None
    # Narrows the suite, as to an alert's benchmark.
    suite: dict[str, Any] | None = None
    device: str | None = None
    alert: int | None = None


@dataclass
class _Subject:
    """One metric of one benchmark."""

    case: Case
    label: str
    metric: str
    threshold: float
    comparisons: list[Compared] = field(default_factory=list)
    # The latest job of each two positions, and its comparison.
    latest: dict[tuple[int, int], tuple[str, Comparison]] = field(default_factory=dict)


class Bisector:
    def __init__(self, past: PastCommits, question: Question, suspects: list[tuple[str, str]]) -> None:
        """`suspects` are the parent and the commit of each step that is known, and gets those found here."""
        self._past, self._question, self._suspects = past, question, suspects
        self._line = _first_parents(past, question.good, question.bad)
        self._last, self._device = len(self._line) - 1, question.device
        self._id, self._is_announced = secrets.token_hex(8), False
        self._subjects: list[_Subject] = []
        self._found: dict[tuple[int, int], Culprit] = {}
        self._notes: list[str] = []

    def run(self) -> Bisection:
        try:
            status = self._bisect()
        except StoppedError:
            status = "cancelled"
        except Exception:
            # Or its page would say for ever that it is running.
            if self._is_announced:
                self._report("cancelled")
            raise
        return self._report(status)

    def _bisect(self) -> BisectionStatus:
        totals = [(subject, self._total(subject, first)) for subject, first in self._compare_ends()]
        for sign in (1, -1):
            if differing := [
                (one, total) for one, total in totals if total.times(sign).exceeds(one.threshold)
            ]:
                for subject, total in differing:
                    self._search(subject, total, sign)
                return "found" if any(type(one) is Culprit for one in self._found.values()) else "unsure"
        for subject, total in totals:
            if not _is_clear(total, subject.threshold):
                self._notes.append(
                    f"{subject.label}: {subject.metric} is too noisy to tell whether the ends differ."
                )
        return "unsure" if self._notes else "same"

    def _compare_ends(self) -> list[tuple[_Subject, Effect]]:
        question, found = self._question, []
        try:
            gate = _gating(self._past.suite.thresholds, question.metric, question.threshold)
            job = self._compare(0, self._last, (question.suite or {}) | gate)
        except UnusableCommitError as error:
            raise CiError(f"One of the two ends cannot be measured. {error}") from error
        self._device = device_of([one for one in job.results if one.metrics]) or self._device
        for case, label, result in zip(
            job.cases(), comparison.labels(job.results), job.results, strict=False
        ):
            if result.failures or not result.comparison:
                self._notes.append(f"{label} could not be compared at the ends. {' '.join(result.failures)}")
                continue
            for metric, change in result.comparison.metrics.items():
                is_wanted = metric == question.metric if question.metric else change.verdict
                if is_wanted and (effect := bisection.effect_of(result.comparison, metric)):
                    found.append((_Subject(case, label, metric, self._threshold(metric, change)), effect))
                    found[-1][0].comparisons.append(self._compared(0, self._last, job.id, change))
        if not (found or self._notes):
            self._notes.append(job.error or f"No benchmark has {question.metric or 'a gated metric'}.")
        self._subjects = [subject for subject, _ in found]
        # The less noisy a metric is, the sooner it finds its culprit, which the others then try first.
        return sorted(found, key=lambda one: (METRICS[one[0].metric].is_time, depends_on_host(one[0].metric)))

    def _threshold(self, metric: str, change: MetricChange) -> float:
        if METRICS[metric].unit == "count":
            return bisection.COUNT_THRESHOLD
        return math.log1p(self._question.threshold or change.threshold or _usual_threshold(metric))

    def _total(self, subject: _Subject, first: Effect) -> Effect:
        known = [first]
        total = bisection.settled(
            lambda: known.pop() if known else self._measure(subject, 0, self._last, subject.threshold),
            lambda effect: _is_clear(effect, subject.threshold),
        )
        return total or first

    def _search(self, subject: _Subject, total: Effect, sign: int) -> None:
        change = subject.comparisons[0].change
        assert change
        size = comparison.difference(subject.metric, change)
        notice(f"{subject.label}: {subject.metric} {size} over {plural(self._last, 'commit')}")

        def measure(old: int, new: int, threshold: float) -> Effect | None:
            effect = self._measure(subject, old, new, threshold)
            return effect and effect.times(sign)

        positions = {one.hash: at for at, one in enumerate(self._line)}
        search = Search(self._last, total.times(sign), subject.threshold, measure)
        suspects = [
            (positions[old], positions[new]) for old, new in self._suspects if {old, new} <= positions.keys()
        ]
        for step in search.run(suspects):
            self._blame(subject, step)
        if search.has_remainder or not search.steps:
            what = f"{'the rest of ' if search.steps else ''}the change in {subject.metric}"
            self._notes.append(f"{subject.label}: {what} was confirmed at no single commit. {_SPREAD}")

    def _measure(self, subject: _Subject, old: int, new: int, threshold: float) -> Effect | None:
        gate = _gating(self._past.suite.thresholds, subject.metric, math.expm1(min(threshold, 1)))
        try:
            job = self._compare(old, new, narrowed(self._past.suite, subject.case) | gate)
        except UnusableCommitError as error:
            compared, found = self._compared(old, new, None, None, str(error)), None
        else:
            found = job.results[0].comparison if job.status == "succeeded" else None
            change = found.metrics.get(subject.metric) if found else None
            compared = self._compared(
                old, new, job.id, change, None if change else job.error or "It was not compared."
            )
            subject.latest |= {(old, new): (job.id, found)} if found else {}
        subject.comparisons.append(compared)
        notice(f"  {words.comparison_line(compared, subject.metric)}")
        return bisection.effect_of(found, subject.metric) if found else None

    def _compare(self, old: int, new: int, suite: dict[str, Any]) -> Job:
        past, base_commit = self._past, self._line[old].hash
        base, base_layout = past.upload(base_commit)
        chosen = {
            name: suite[name] for name in (*_CHOOSING, "filter", "params", "thresholds") if name in suite
        }
        base_layout = base_layout | {name: suite[name] for name in _CHOOSING if name in suite}
        sides = {"base": base, "base_commit": base_commit, "base_layout": base_layout, "check_outputs": False}
        spec = past.job_for(self._line[new], chosen | sides, track=False, device=self._device)
        job = past.submit(spec)
        try:
            self._report("running")
        finally:
            finished = past.finish(job.id)
        return finished

    def _blame(self, subject: _Subject, step: Step) -> None:
        (job, compared), old, new = subject.latest[step[:2]], self._line[step.old], self._line[step.new]
        change, changed = (
            compared.metrics[subject.metric],
            self._past.git.listing("diff", "--name-only", old.hash, new.hash, "--"),
        )
        others = [f"{len(changed) - _NAMED_FILES:,} more"] * (len(changed) > _NAMED_FILES)
        evidence = words.evidence(compared) + [
            f"Files changed: {joined(changed[:_NAMED_FILES] + others)}."
        ] * bool(changed)
        if len(new.parents) > 1:
            inner = f"--good {short_commit(old.hash)} --bad {short_commit(new.parents[1])}"
            evidence.append(f"It is a merge. To look into the branch, bisect with {inner}.")
        fields: dict[str, Any] = dict(self._commit(step.new)) | {
            "parent": old.hash,
            "job": job,
            "change": change,
            "ratio": change.ratio,
        }
        fields |= {
            "benchmark": _sentence(subject.label),
            "metric": subject.metric,
            "evidence": list(map(_sentence, evidence)),
        }
        hidden = [self._commit(at) for at in range(step.old + 1, step.new + 1)]
        culprit = Range(**fields, commits=hidden) if len(hidden) > 1 else Culprit(**fields)
        if (first := self._found.setdefault(step[:2], culprit)) is not culprit:
            first.evidence.append(_sentence(f"Also {words.finding(culprit)}"))
        if (old.hash, new.hash) not in self._suspects:
            self._suspects.append((old.hash, new.hash))

    def _commit(self, position: int) -> Commit:
        logged = self._line[position]
        return Commit(
            commit=logged.hash,
            position=position,
            subject=_sentence(logged.subject),
            author=_sentence(logged.author),
        )

    def _compared(
        self, old: int, new: int, job: str | None, change: MetricChange | None, error: str | None = None
    ) -> Compared:
        return Compared(
            old=self._commit(old),
            new=self._commit(new),
            job=job,
            change=change,
            error=error and _sentence(error),
        )

    def _report(self, status: BisectionStatus) -> Bisection:
        found, past = [one for _, one in sorted(self._found.items())], self._past
        update = BisectionUpdate(
            status=status,
            good=self._commit(0),
            bad=self._commit(self._last),
            device=self._device,
            alert=self._question.alert,
            culprits=[one for one in found if not isinstance(one, Range)],
            ranges=[one for one in found if isinstance(one, Range)],
            courses=[
                Course(benchmark=_sentence(one.label), metric=one.metric, comparisons=one.comparisons)
                for one in self._subjects
            ],
            notes=list(map(_sentence, self._notes)),
        )
        stored = past.client.put_bisection(past.spec.project, self._id, update)
        if not self._is_announced:
            notice(f"{past.client.project_page(past.spec.project)}/bisections/{self._id}")
        self._is_announced = True
        return stored


def _first_parents(past: PastCommits, good: str, bad: str) -> list[commit_line.LoggedCommit]:
    git = past.git
    old, new = (commit_line.resolved(git, name) for name in (good, bad))
    if not (line := commit_line.after(git, old, new)):
        raise CiError(f"{bad} does not come after {good}. --good is the older commit.")
    if not line[0].parents:
        raise CiError(git.with_hint_if_shallow(f"{good} and {bad} have no commit in common."))
    if (start := line[0].parents[0]) != old:
        notice(f"{good} is not a first parent of {bad}, so the search starts at {short_commit(start)}.")
    return [commit_line.one(git, start), *line]


def _is_clear(effect: Effect, threshold: float) -> bool:
    return None not in (effect.exceeds(threshold), effect.times(-1).exceeds(threshold))


def _usual_threshold(metric: str) -> float:
    return float((METRICS[metric].threshold or "").removesuffix("%")) / 100


def _gating(usual: Thresholds, metric: str | None, threshold: float | None) -> dict[str, Any]:
    """Gates one metric alone, since a comparison stops sampling as soon as any gate fails."""
    percent = threshold and f"{threshold * 100:.3f}%"
    if not metric:
        return {"thresholds": dict.fromkeys(gated(), percent)} if percent else {}
    own = {metric: percent or getattr(usual, metric)} if metric in gated() else {}
    return {"thresholds": dict.fromkeys(gated(), OFF) | {"stalls": metric == "stalls"} | own}


def _sentence(text: str) -> str:
    return printable(" ".join(text.split()))[:LONGEST_SENTENCE]
