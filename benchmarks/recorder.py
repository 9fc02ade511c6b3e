"""Measures benchmarks as a worker does, and keeps what was observed."""

import functools
import time
from unittest import mock

from syncpoint.contract.spec import JobSpec
from syncpoint.protocol.requests import Import, Preload
from syncpoint.runner import job_context
from syncpoint.runner.kinds import benchmark
from syncpoint.runner.observer import Observer
from tests.support import recordings


class Recorder:
    def __init__(self, executor):
        self._executor, self._diagnosis_began = executor, 0
        # By name: the seconds from the start of its diagnosis to its result, and its recording.
        self.added_seconds, self.recorded = {}, {}

    def measure(self, benchmarks, preloaded=()):
        """`preloaded` names libraries to import once for all of them, which only saves time."""
        results = []

        def keep(position, case, result, artifacts):
            self.added_seconds[result.benchmark] = time.perf_counter() - self._diagnosis_began
            self.recorded[result.benchmark] = recordings.describe(*build.call_args.args)
            build.reset_mock()
            results.append(result)

        side = functools.partial(job_context.Side, preload=Preload(tuple(map(Import, preloaded))))
        with (
            mock.patch.object(job_context, "build_result", wraps=job_context.build_result) as build,
            mock.patch.object(benchmark, "Side", side),
        ):
            spec = JobSpec(project="diagnosis", benchmarks=benchmarks, timeout=86_400)
            self._executor.run(spec, Observer(lambda: None, keep, self._progress))
        return results

    def _progress(self, progress):
        if progress.message.endswith("finding where the time goes"):
            self._diagnosis_began = time.perf_counter()
