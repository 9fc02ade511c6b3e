"""A repository whose commits each set how long a call takes, on the virtual clock."""

from tests.support.repository import SLEEPER, Repository
from tests.support.service import run_cli

BROKEN = None


class SlowingHistory(Repository):
    def __init__(self, root, project, milliseconds):
        """Only the working tree has the benchmark and its settings, as for a team that has just started."""
        super().__init__(root)
        self.project = project
        self.write({name: text for name, text in SLEEPER.items() if name.startswith("src/")})
        self.commits = [self.add(one) for one in milliseconds]
        settings = SLEEPER["pyproject.toml"].replace("'team'", repr(project)).replace("30%", "5%")
        self.write(
            {"pyproject.toml": settings, "benchmarks/bench_work.py": SLEEPER["benchmarks/bench_work.py"]}
        )

    def add(self, milliseconds):
        pace = SLEEPER["src/work/pace.py"].replace("0.002", f"{milliseconds} / 1000")
        self.write({"src/work/pace.py": pace + "import missing\n" * (milliseconds is BROKEN)})
        self.git("add", "src")
        self.git("commit", "--allow-empty", "--message", f"Take <b>{milliseconds}</b> ms")
        return self.git("rev-parse", "HEAD")

    def run(self, service, *arguments):
        return run_cli(*arguments, cwd=self.root, **service.client_settings)
