"""What the docs say that imports, renames, joins, merges and deletions do, on plain lists."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class Run:
    import_id: int
    metric: str
    commit: str
    value: float
    unit: str
    # It was under the old name of a join, at a commit that the new name had too.
    is_superseded: bool = False

    @property
    def point(self):
        return self.metric, self.commit


@dataclass(eq=False)
class Benchmark:
    runs: list = field(default_factory=list)
    former_names: set = field(default_factory=set)


@dataclass(eq=False)
class Project:
    benchmarks: dict = field(default_factory=dict)
    # By the deletion's id.
    deleted: dict = field(default_factory=dict)
    # Whether each import counts, by its id.
    imports: dict = field(default_factory=dict)
    former_names: set = field(default_factory=set)

    def add(self, name, runs):
        current = named(self.benchmarks, name) or name
        stored = self.benchmarks.setdefault(current, Benchmark()).runs
        known = {(run.point, run.value) for run in stored if self.imports[run.import_id]}
        superseded = {run.point for run in stored if run.is_superseded and current != name}
        for run in runs:
            run.is_superseded = run.point in superseded
        stored += [run for run in runs if (run.point, run.value) not in known]

    def put(self, name, benchmark, is_a_rename=False):
        kept = self.benchmarks.setdefault(name, Benchmark())
        shared = {run.point for run in kept.runs if is_a_rename}
        for run in benchmark.runs:
            run.is_superseded |= run.point in shared
        kept.runs += benchmark.runs
        taken = set(self.benchmarks).union(*(one.former_names for one in self.benchmarks.values()))
        kept.former_names |= benchmark.former_names - taken

    def rename(self, old, new):
        for benchmark in self.deleted.values():
            benchmark.former_names -= {old, new}
        self.put(new, self.benchmarks.pop(old), is_a_rename=True)
        self.benchmarks[new].former_names = self.benchmarks[new].former_names - {new} | {old}

    def purge(self):
        self.deleted.clear()
        self.imports = {import_id: True for import_id, counts in self.imports.items() if counts}
        for benchmark in self.benchmarks.values():
            benchmark.runs = [run for run in benchmark.runs if run.import_id in self.imports]

    def points(self):
        """Returns the value, the number of runs and the units, by benchmark, metric and commit."""
        by_point = defaultdict(list)
        for name, benchmark in self.benchmarks.items():
            for run in benchmark.runs:
                if self.imports[run.import_id]:
                    by_point[name, *run.point].append(run)
        points = {}
        for point, runs in by_point.items():
            values = {run.value for run in [run for run in runs if not run.is_superseded] or runs}
            points[point] = statistics.median(values), len(values), {run.unit for run in runs}
        return points


def named(things, name):
    """Returns the current name of the project or the benchmark that answers to this one."""
    former = (current for current, thing in things.items() if name in thing.former_names)
    return name if name in things else next(former, None)
