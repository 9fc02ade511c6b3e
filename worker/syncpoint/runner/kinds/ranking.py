"""Measures each of several implementations once, and then all of them together where the order is unclear."""

import functools
import time
from collections.abc import Callable, Mapping

from syncpoint.compare import ranking, ranking_caveats
from syncpoint.compare.judgement import MOST_PROCESSES
from syncpoint.contract.benchmark import Case
from syncpoint.contract.comparison import OutputCheck
from syncpoint.contract.ranking import Place, Ranking
from syncpoint.protocol.requests import Preload
from syncpoint.protocol.text import storable
from syncpoint.runner import output_vote
from syncpoint.runner.job_context import JobContext, Measured, Side
from syncpoint.runner.output_check import OutputChecker, are_comparable, not_compared
from syncpoint.runner.process import preloads
from syncpoint.runner.process.server import ForkServerError
from syncpoint.runner.rounds import (
    HANG_RATIO,
    TIME_MARGIN,
    RoundError,
    Rounds,
    lack_of_steps,
    overfull_memory,
)

# cuDNN's autotuner can choose other kernels in each process.
_ROUNDS_IF_AUTOTUNED = 3
_NOT_INTERLEAVED = "so they were timed one after the other, and the intervals are wider."
_NO_TIME = "The job's timeout left too little time to finish this ranking."


def rank_one(job: JobContext, case: Case) -> None:
    cases = (case, *case.baselines)
    sides = {
        one.benchmark.name: Side(one, extensions=job.folder / f"side-{index}", further_sides=len(cases) - 2)
        for index, one in enumerate(cases)
    }
    job.pool.keep_only(*(side.runtime for side in sides.values()))
    started = time.monotonic()
    measured = {name: job.measure(side, side.label, is_compared=True) for name, side in sides.items()}
    own, *others = measured.values()
    own.result.ranking = _Ranker(job, sides, measured, time.monotonic() - started).run()
    own.result.baselines = [other.result.as_baseline() for other in others]
    job.add_result(sides[case.benchmark.name], own.result, own.artifacts)


class _Ranker:
    """Runs what follows each implementation's first measurement. All mappings are by name."""

    def __init__(
        self, job: JobContext, sides: Mapping[str, Side], measured: Mapping[str, Measured], seconds: float
    ) -> None:
        self._job, self._measured, self._round_seconds = job, measured, seconds
        own = next(iter(sides.values()))
        self._label, self._benchmark = own.label, own.case.benchmark
        self._failed = {
            name: Place(name=name, error=error, traceback=result.traceback, too_large=result.is_out_of_memory)
            for name, (result, _, _) in measured.items()
            if (error := result.error or lack_of_steps(result) or ("wall" not in result.metrics and _NO_TIME))
        }
        # Those that are still in the running.
        self._sides = {name: side for name, side in sides.items() if name not in self._failed}
        results = {name: measured[name].result for name in self._sides}
        wanted = self._benchmark.rank_by
        has_it = all(wanted in one.metrics and one.metrics[wanted].low > 0 for one in results.values())
        self._contest = ranking.Contest(results, wanted if has_it else "wall")
        self._is_autotuned = any(one.environment.get("cudnn_benchmark") for one in results.values())
        full = overfull_memory([measured[name] for name in results]) if results else None
        self._why_apart = full and f"They do not fit in the {full}'s memory together"
        # The ranks after each round.
        self._history: list[list[int | None]] = []
        self._references: dict[str, str] = {}
        self._checks: dict[str, OutputCheck] = {}
        self._is_out_of_time = False

    def run(self) -> Ranking:
        job = self._job
        if len(self._sides) > 1:
            try:
                with job.confinement.account.scratch_folder() as folder:
                    imports = (self._measured[name].observations.imports for name in self._sides)
                    runtimes = [side.runtime for side in self._sides.values()]
                    servers = job.servers(runtimes, Preload(), preloads.common_imports(*imports))
                    self._servers = dict(zip(self._sides, servers, strict=True))
                    self._outputs = OutputChecker(job, list(self._sides.values()), servers, folder)
                    self._rounds = self._new_rounds()
                    self._compete()
            except ForkServerError as error:
                # Without the check of their outputs, none of them may win.
                cause = storable(job.server_failed(error).message)
                for name in list(self._sides):
                    self._withdraw(Place(name=name, error=f"A further process failed: {cause}"))
        return self._conclusion()

    def _compete(self) -> None:
        job = self._job
        # Leave the later combinations their share of the job's time.
        share = job.seconds_left / (job.total - job.done)
        budget_end = time.monotonic() + min(self._benchmark.compare_budget or 0, share)
        # A round saves the outputs on its way, so they need processes of their own only if there is none.
        while not self._history and self._wants_round(budget_end) and self._has_time():
            self._attempt(self._time_round)
        while self._lacks_outputs() and self._has_time():
            self._attempt(self._save_outputs)
        self._check_outputs()
        while self._wants_round(budget_end) and self._has_time():
            contenders = len(self._sides)
            self._attempt(self._time_round)
            if len(self._sides) < contenders:
                # The one that failed may have been the reference.
                self._check_outputs()

    def _wants_round(self, budget_end: float) -> bool:
        rejected, done = self._rejected(), len(self._history)
        times = {name: one for name, one in self._contest.times().items() if name not in rejected}
        if len(times) < 2 or done >= MOST_PROCESSES:
            return False
        if self._is_autotuned and done < _ROUNDS_IF_AUTOTUNED:
            return True
        # Interleaving narrows the intervals most. Any other round only adds a process to each.
        if ranking.has_ties(times) and (
            (self._interleaves and not done) or time.monotonic() + self._round_seconds < budget_end
        ):
            return True
        # A narrow lead is confirmed in fresh processes, and a third set decides if the two disagree.
        if self._contest.processes == 1:
            return done < 2 and ranking.has_narrow_lead(times)
        return done == 2 and self._history[0] != self._history[1]

    @property
    def _interleaves(self) -> bool:
        return self._contest.metric == "wall" and not self._why_apart

    def _has_time(self) -> bool:
        self._is_out_of_time |= self._job.seconds_left < self._round_seconds * TIME_MARGIN
        return not self._is_out_of_time

    def _lacks_outputs(self) -> bool:
        return len(self._sides) > 1 and any(map(self._outputs.is_wanted, self._sides.values()))

    def _attempt(self, step: Callable[[], None]) -> None:
        """Runs one round. An implementation that fails in it is withdrawn, and the round counts for none."""
        job, started = self._job, time.monotonic()
        try:
            step()
        except RoundError as error:
            failure = error.failure
            job.lost_gpu |= failure.is_gpu_lost
            # A timeout with plenty of time left means that the implementation hung.
            if failure.kind == "timeout" and job.seconds_left <= self._round_seconds * HANG_RATIO:
                self._is_out_of_time = True
            elif error.were_together and "contention" in failure.causes:
                self._why_apart = f"They could not run at once ({storable(failure.message).rstrip('.')})"
                self._contest.forget_interleaved()
                self._history.clear()
            else:
                job.observer.output(error.output)
                message = f"It failed when it was run again: {storable(failure.message)}"
                traceback = failure.traceback and storable(failure.traceback)
                self._withdraw(Place(name=list(self._sides)[error.side], error=message, traceback=traceback))
                self._rounds = self._new_rounds()
        finally:
            self._round_seconds = time.monotonic() - started
            job.seconds_left -= self._round_seconds

    def _time_round(self) -> None:
        doing, metric = "interleaved runs" if self._interleaves else "each one alone", self._contest.metric
        self._job.say(f"{self._label}: {doing}, round {len(self._history) + 1}")
        if self._interleaves:
            walls = ([run["wall"] for run in runs] for runs in self._rounds.interleaved())
            self._contest.add_interleaved(dict(zip(self._sides, walls, strict=True)))
        else:
            figures = zip(self._sides, self._rounds.solo(metric == "wall", metric == "busy"), strict=True)
            self._contest.add_solo(
                {name: samples for name, one in figures if isinstance(samples := one.get(metric), list)}
            )
        self._history.append([place.rank for place in ranking.places(self._contest.times()).values()])

    def _save_outputs(self) -> None:
        self._job.say(f"{self._label}: saving the outputs")
        if self._why_apart:
            self._rounds.solo(with_wall=False, with_busy=False)
        else:
            self._rounds.only_outputs()

    def _check_outputs(self) -> None:
        """Holds a vote in each group that is meant to compute the same. The first baseline is preferred."""
        sides, own = self._sides, self._benchmark.name
        self._references, self._checks = {}, {}
        left = sorted(sides, key=lambda name: (not self._outputs.has_saved(sides[name]), name == own))
        check = functools.cache(lambda old, new: self._outputs.check(sides[old], sides[new]))
        while left and len(sides) > 1:
            group = [left[0], *(name for name in left[1:] if are_comparable(sides[left[0]], sides[name]))]
            left = [name for name in left if name not in group]
            if len(group) == 1:
                # This says why it is like no other.
                self._checks[group[0]] = check(next(name for name in sides if name != group[0]), group[0])
                continue
            vote = output_vote.hold(group, check)
            self._checks |= vote.checks
            if any(one.agree is not None for one in vote.checks.values()):
                self._references |= dict.fromkeys(group, vote.reference)
            else:
                # Nothing vouches for the reference either.
                self._checks[vote.reference] = next(iter(vote.checks.values()))

    def _rejected(self) -> list[str]:
        return [name for name, check in self._checks.items() if check.fails]

    def _withdraw(self, place: Place) -> None:
        self._failed[place.name] = place
        del self._sides[place.name]
        self._contest.withdraw(place.name)

    def _new_rounds(self) -> Rounds:
        servers = [self._servers[name] for name in self._sides]
        return Rounds(self._job, list(self._sides.values()), servers, self._outputs)

    def _conclusion(self) -> Ranking:
        contest = self._contest
        places = ranking.places(contest.times(), self._rejected())
        for name, place in places.items():
            place.reference, place.outputs = self._references.get(name), self._checks.get(name)
            if len(places) == 1:
                place.outputs = not_compared("no other implementation ran")
        found = Ranking(
            metric=contest.metric,
            method="turns" if contest.is_interleaved else "apart",
            processes=contest.processes,
            places=[(places | self._failed)[name] for name in self._measured],
        )
        results = {name: one.result for name, one in self._measured.items()}
        found.warnings += ranking_caveats.of(found, results, self._benchmark)
        if self._why_apart and contest.metric == "wall" and any(place.tied_with for place in found.places):
            found.warnings.append(f"{self._why_apart}, {_NOT_INTERLEAVED}")
        if self._is_out_of_time:
            found.warnings.append(_NO_TIME)
        return found
