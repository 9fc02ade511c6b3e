"""Runs one bisection: compares the ends, searches each metric that differs, and keeps the server informed."""

import math
import secrets
from typing import Any, NamedTuple

from syncpoint.ci import CiError, commit_line
from syncpoint.cli.bisection_record import Pair, Record, Subject
from syncpoint.cli.past_commits import PastCommits, StoppedError, UnusableCommitError
from syncpoint.cli.terminal import notice
from syncpoint.compare import bisection
from syncpoint.compare.bisection import Effect, Search
from syncpoint.contract.bisection import Bisection, BisectionStatus
from syncpoint.contract.comparison import MetricChange
from syncpoint.contract.gate import Thresholds
from syncpoint.contract.job import Job
from syncpoint.contract.metrics import METRICS, OFF, depends_on_host, gated
from syncpoint.contract.narrowing import device_of, narrowed
from syncpoint.report import bisection as words
from syncpoint.report import comparison, gate
from syncpoint.report.units import plural, short_commit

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


class Bisector:
    def __init__(self, past: PastCommits, question: Question, suspects: list[tuple[str, str]]) -> None:
        """`suspects` are the parent and the commit of each step that is known, and gets those found here."""
        self._past, self._question, self._suspects = past, question, suspects
        self._line = _first_parents(past, question.good, question.bad)
        self._ends, self._device = (0, len(self._line) - 1), question.device
        self._record, self._id, self._is_announced = Record(past.git, self._line), secrets.token_hex(8), False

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
        record, job = self._record, self._compare_ends()
        totals = [(subject, self._total(subject)) for subject in self._subjects_of(job)]
        for sign in (1, -1):
            if differing := [pair for pair in totals if pair[1].times(sign).exceeds(pair[0].threshold)]:
                for subject, total in differing:
                    self._search(subject, total, sign)
                return "found" if record.has_culprit else "unsure"
        for subject, total in totals:
            if not _is_clear(total, subject.threshold):
                record.notes.append(f"{subject.label}: {subject.metric} is too noisy to tell the ends apart.")
        status: BisectionStatus = "unsure" if record.notes else "same"
        record.notes += filter(None, [gate.unmeasured(job)])
        return status

    def _compare_ends(self) -> Job:
        question = self._question
        gating = _gating(self._past.suite.thresholds, question.metric, question.threshold)
        try:
            job = self._compare(self._ends, (question.suite or {}) | gating)
        except UnusableCommitError as error:
            raise CiError(f"One of the two ends cannot be measured. {error}") from error
        self._device = device_of([one for one in job.results if one.metrics]) or self._device
        return job

    def _subjects_of(self, job: Job) -> list[Subject]:
        record, wanted = self._record, self._question.metric
        for case, label, result in zip(
            job.cases(), comparison.labels(job.results), job.results, strict=False
        ):
            if result.failures or not (compared := result.comparison):
                why = " ".join(result.failures) or result.error or "The older one does not run it."
                record.notes.append(f"{label} could not be compared at the ends. {why}")
                continue
            for metric, change in compared.metrics.items():
                if metric == wanted if wanted else change.verdict:
                    record.subjects.append(Subject(case, label, metric, self._threshold(metric, change)))
                    record.add_comparison(record.subjects[-1], self._ends, job.id, compared)
        if not record.notes and (job.error or not record.subjects):
            record.notes.append(job.error or f"No benchmark has {wanted or 'a gated metric'}.")
        # The less noisy a metric is, the sooner it finds its culprit, which the others then try first.
        return sorted(
            record.subjects, key=lambda one: (METRICS[one.metric].is_time, depends_on_host(one.metric))
        )

    def _threshold(self, metric: str, change: MetricChange) -> float:
        if METRICS[metric].unit == "count":
            return bisection.COUNT_THRESHOLD
        fraction = self._question.threshold or change.threshold or Thresholds().fraction(metric)
        assert fraction
        return math.log1p(fraction)

    def _total(self, subject: Subject) -> Effect:
        known = [bisection.effect_of(subject.latest[self._ends][1], subject.metric)]
        total = bisection.settled(
            lambda: known.pop() if known else self._measure(subject, self._ends, subject.threshold),
            lambda effect: _is_clear(effect, subject.threshold),
        )
        assert total
        return total

    def _search(self, subject: Subject, total: Effect, sign: int) -> None:
        metric, last = subject.metric, self._ends[1]
        size = comparison.difference(metric, subject.latest[self._ends][1].metrics[metric])
        notice(f"{subject.label}: {metric} {size} over {plural(last, 'commit')}")

        def measure(old: int, new: int, threshold: float) -> Effect | None:
            effect = self._measure(subject, (old, new), threshold)
            return effect and effect.times(sign)

        at = {one.hash: position for position, one in enumerate(self._line)}
        search = Search(last, total.times(sign), subject.threshold, measure)
        for old, new, _ in search.run([(at[a], at[b]) for a, b in self._suspects if a in at and b in at]):
            self._record.blame(subject, (old, new))
            if (commits := (self._line[old].hash, self._line[new].hash)) not in self._suspects:
                self._suspects.append(commits)
        if search.has_remainder or not search.steps:
            what = f"{'the rest of ' if search.steps else ''}the change in {metric}"
            self._record.notes.append(f"{subject.label}: {what} was confirmed at no single commit. {_SPREAD}")

    def _measure(self, subject: Subject, pair: Pair, threshold: float) -> Effect | None:
        suite, record, effect = self._past.suite, self._record, None
        gating = _gating(suite.thresholds, subject.metric, math.expm1(min(threshold, 1)))
        try:
            job = self._compare(pair, narrowed(suite, subject.case) | gating)
        except UnusableCommitError as error:
            record.add_failure(subject, pair, None, str(error))
        else:
            # One function can make several benchmarks.
            own = (one for one in job.results if one.benchmark == subject.case.benchmark.name)
            compared = next((one.comparison for one in own if not one.failures), None)
            if compared and (effect := bisection.effect_of(compared, subject.metric)):
                record.add_comparison(subject, pair, job.id, compared)
            else:
                record.add_failure(subject, pair, job.id, job.error or "It was not compared.")
        notice(f"  {words.comparison_line(subject.comparisons[-1], subject.metric)}")
        return effect

    def _compare(self, pair: Pair, suite: dict[str, Any]) -> Job:
        past, (old, new) = self._past, (self._line[at] for at in pair)
        base, base_layout = past.upload(old.hash)
        chosen = {name: suite[name] for name in _CHOOSING if name in suite}
        sides = {"base": base, "base_commit": old.hash, "base_layout": base_layout | chosen}
        chosen |= {name: suite[name] for name in ("filter", "params", "thresholds") if name in suite}
        spec = past.job_for(new, chosen | sides | {"check_outputs": False}, track=False, device=self._device)
        job = past.submit(spec)
        try:
            self._report("running")
        finally:
            finished = past.finish(job.id)
        return finished

    def _report(self, status: BisectionStatus) -> Bisection:
        client, project = self._past.client, self._past.spec.project
        update = self._record.document(status=status, device=self._device, alert=self._question.alert)
        stored = client.put_bisection(project, self._id, update)
        if not self._is_announced:
            notice(f"{client.project_page(project)}/bisections/{self._id}")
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


def _gating(usual: Thresholds, metric: str | None, threshold: float | None) -> dict[str, Any]:
    """Gates one metric alone, since a comparison stops sampling as soon as any gate fails."""
    percent = threshold and f"{threshold * 100:.3f}%"
    if not metric:
        return {"thresholds": dict.fromkeys(gated(), percent)} if percent else {}
    own = {metric: percent or getattr(usual, metric)} if metric in gated() else {}
    return {"thresholds": dict.fromkeys(gated(), OFF) | {"stalls": metric == "stalls"} | own}
