"""How often `syncpoint bisect` is right: python -m benchmarks.bisection [PART]... [--trials N] [--asv]

Each trial plants steps in a new history of 64 commits, and breaks a tenth of the others. The parts `one`,
`none` and `two` have that many steps of 15% in host time. `gpu` has one of 2% in GPU work, and needs a GPU.
With --asv, `asv find` gets the same repositories; it needs asv and virtualenv on the PATH.
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.common import idle_service, print_hardware, print_table
from tests.support.repository import Repository
from tests.support.service import COMMAND, environment

COMMITS = 64
# The steps, their size, and the usual number of trials.
PARTS = {"one": (1, 0.15, 20), "none": (0, 0.15, 20), "two": (2, 0.15, 10), "gpu": (1, 0.02, 3)}
ON_THE_HOST = (
    "def make(device):\n    return lambda: sum(number * number for number in range(round(20_000 * {})))\n"
)
ON_THE_GPU = """\
import torch
def make(device):
    x = torch.randn(round(1024 * {}), 2**16, device=device)
    return lambda: x * 2
"""
FILES = {
    "pyproject.toml": "[tool.syncpoint]\nproject = 'planted'\n",
    "benchmarks/bench_work.py": """
        import work
        from syncpoint.suite import benchmark

        @benchmark
        def call(device):
            return work.make(device)
        """,
    "for_asv/__init__.py": "",
    "for_asv/timing.py": "def time_call():\n    import work\n    work.make(None)()\n",
    ".gitignore": ".asv/",
}
COPY = "import shutil, site, sys; shutil.copy(sys.argv[1], site.getsitepackages()[0])"
ASV = {
    "version": 1,
    "project": "work",
    "repo": ".",
    "branches": ["main"],
    "benchmark_dir": "for_asv",
    "environment_type": "virtualenv",
    "results_dir": ".asv/results",
    "build_command": [],
    "uninstall_command": [],
    "install_command": [f'python -c "{COPY}" {{build_dir}}/work.py'],
}


class Planted(Repository):
    def __init__(self, root, part, seed):
        steps, size, _ = PARTS[part]
        draw, code = random.Random(f"{part} {seed}"), ON_THE_GPU if part == "gpu" else ON_THE_HOST
        culprits = draw.sample(range(1, COMMITS + 1), steps)
        others = [at for at in range(1, COMMITS) if at not in culprits]
        broken = draw.sample(others, round(len(others) / 10))
        super().__init__(root)
        self.write(FILES)
        self.commits = []
        for at in range(COMMITS + 1):
            scale = (1 + size) ** sum(at >= one for one in culprits)
            last_line = "import missing\n" if at in broken else f"# {at}\n"
            self.commits.append(self.commit({"work.py": code.format(scale) + last_line}))
        self.culprits = {self.commits[at] for at in culprits}
        # Each culprit with the broken commits just before it, which no tool could tell from it.
        starts = {at: max(one for one in range(at) if one not in broken) for at in culprits}
        self.best_answer = {tuple(self.commits[starts[at] + 1 : at + 1]) for at in culprits}

    def bisect(self, service):
        """Returns the answer, and the number of comparisons."""
        command = [*COMMAND, "bisect", "--json", "--good", self.commits[0], "--bad", "main"]
        env = environment(**service.client_settings)
        found = json.loads(subprocess.run(command, cwd=self.root, env=env, capture_output=True).stdout)
        answer = {(one["commit"],) for one in found["culprits"]}
        answer |= {tuple(one["commit"] for one in hidden["commits"]) for hidden in found["ranges"]}
        return answer, len({one["job"] for course in found["courses"] for one in course["comparisons"]})

    def asv_find(self, environments):
        (self.root / "asv.conf.json").write_text(
            json.dumps(ASV | {"env_dir": str(environments / self.root.name)})
        )
        subprocess.run(["asv", "machine", "--yes"], cwd=self.root, capture_output=True)
        command = ["asv", "find", f"{self.commits[0]}..main", "timing.time_call"]
        said = subprocess.run(command, cwd=self.root, capture_output=True, text=True).stdout
        named = re.findall(r"Greatest regression found: (\w+)", said)
        answer = {(one,) for one in self.commits if named and one.startswith(named[0])}
        return answer, len(re.findall(r"For work commit", said))


def row(name, trials):
    """Each trial is a repository, the answer, the comparisons or measurements, and the seconds."""
    repositories, answers, counts, seconds = zip(*trials, strict=True)
    pairs = list(zip(repositories, answers, strict=True))
    right = sum(answer in (one.best_answer, {(commit,) for commit in one.culprits}) for one, answer in pairs)
    wrong = sum(any(not one.culprits & set(named) for named in answer) for one, answer in pairs)
    medians = (f"{statistics.median(values):.0f}" for values in (counts, seconds))
    return [name, f"{right} of {len(trials)}", str(wrong), *medians, f"{max(seconds):.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["one", "none", "two"], help=", ".join(PARTS))
    parser.add_argument("--trials", type=int)
    parser.add_argument("--asv", action="store_true")
    options, rows = parser.parse_args(), []
    with idle_service() as service, tempfile.TemporaryDirectory() as folder:
        tools = {"syncpoint bisect": lambda one: one.bisect(service)}
        tools |= {"asv find": lambda one: one.asv_find(Path(folder, "asv"))} if options.asv else {}
        for part in options.parts:
            trials = {name: [] for name in tools}
            for seed in range(options.trials or PARTS[part][2]):
                planted = Planted(Path(folder, f"{part}-{seed}"), part, seed)
                for name, tool in tools.items():
                    started = time.monotonic()
                    trials[name].append((planted, *tool(planted), time.monotonic() - started))
                    print(*row(f"{part} {seed}, {name}", trials[name][-1:]), sep=" | ", flush=True)
            rows += [row(f"{part}, {name}", its) for name, its in trials.items()]
        print_hardware(service.result(stmt="pass"))
    print_table(["Steps, tool", "Right", "Named a wrong commit", "Comparisons", "Seconds", "At most"], rows)


if __name__ == "__main__":
    main()
