import signal
import subprocess
from datetime import datetime, timedelta

import pytest

from tests.support.service import COMMAND, environment
from tests.support.slowing_history import BROKEN, SlowingHistory


def points(service, team):
    found = [one for one in service.items(team.project, "history") if one["metric"] == "wall"]
    return {team.commits.index(one["commit"]): (round(one["value"] * 1000, 3), one["runs"]) for one in found}


def jobs(service, team):
    return service.http.get("/api/v1/jobs", params={"project": team.project}).json()["items"][::-1]


def test_each_commit_gets_todays_benchmarks_once_coarse_to_fine(embedded, tmp_path):
    team = SlowingHistory(tmp_path, "backfilled", [1, 2, 3, BROKEN, 5, 6])
    status = team.git("status", "--porcelain")
    done = team.run(embedded, "backfill", "main~5..main", "--every=2")
    assert done.returncode == 0 and "2 measured and 1 failed." in done.stdout, done.stderr
    assert "No module named 'missing'" in done.stdout and "stay out of the history" not in done.stderr
    done = team.run(embedded, "backfill", "main~5..main")
    assert "2 already measured, 1 failed and 2 measured." in done.stdout and "--retry" in done.stdout
    assert points(embedded, team) == {1: (2, 1), 2: (3, 1), 4: (5, 1), 5: (6, 1)}
    ran = jobs(embedded, team)
    assert [team.commits.index(job["commit"]) for job in ran] == [5, 1, 3, 4, 2]
    assert {job["branch"] for job in ran} == {"main"} and team.git("status", "--porcelain") == status
    committed = datetime.fromisoformat(team.git("log", "-1", "--format=%cI", team.commits[1]))
    assert abs(datetime.fromisoformat(ran[1]["commit_time"]) - committed) < timedelta(milliseconds=1)
    # Most of them were made within one second.
    assert list(points(embedded, team)) == [1, 2, 4, 5]


def test_what_ci_has_measured_is_skipped_until_a_benchmark_is_added(embedded, tmp_path):
    team = SlowingHistory(tmp_path, "partly-measured", [1])
    team.commits.append(team.commit())
    assert team.ci(embedded).returncode == 0
    assert "1 already measured and 1 measured." in team.run(embedded, "backfill", "..main").stdout
    team.write({"benchmarks/bench_more.py": (tmp_path / "benchmarks/bench_work.py").read_text()})
    assert "2 measured." in team.run(embedded, "backfill", "..main").stdout


def test_a_job_that_had_other_data_is_not_reused(embedded, tmp_path):
    team = SlowingHistory(tmp_path, "other-data", [1])
    team.edit("pyproject.toml", "budget", "data = ['weights.txt']\nbudget")
    team.commit({".gitignore": "weights.txt", "weights.txt": "old"})
    assert team.ci(embedded).returncode == 0
    assert "\n1 already measured." in team.run(embedded, "backfill", "main~1..main").stdout
    team.write({"weights.txt": "new"})
    assert "\n1 measured." in team.run(embedded, "backfill", "main~1..main").stdout
    assert len(jobs(embedded, team)) == 2


def test_a_setting_that_starts_a_new_history_is_measured_on_every_commit(embedded, tmp_path):
    team = SlowingHistory(tmp_path, "other-seed", [1, 2])
    assert "\n2 measured." in team.run(embedded, "backfill", "..main").stdout
    team.edit("benchmarks/bench_work.py", "@benchmark", "@benchmark(seed=1)")
    assert "\n2 measured." in team.run(embedded, "backfill", "..main").stdout


def test_a_log_says_why_it_waits(embedded, tmp_path):
    team = SlowingHistory(tmp_path, "waiting", [1])
    done = team.run(embedded, "backfill", "..main", "--device=V100", "--queue-timeout=3")
    waiting, _, error = done.stderr.partition("Error: No worker took the job in 3 s")
    assert done.returncode == 2 and error and "It waits for one with the device 'V100'" in waiting


def test_it_resumes_after_ctrl_c(embedded, tmp_path):
    team = SlowingHistory(tmp_path, "resumed", [1, 2, 3])
    env = environment(**embedded.client_settings)
    with subprocess.Popen(
        [*COMMAND, "backfill", "..main"], cwd=tmp_path, env=env, stdout=subprocess.PIPE
    ) as first:
        first.stdout.readline()
        first.send_signal(signal.SIGINT)
    assert first.returncode == 2
    assert team.run(embedded, "backfill", "..main").returncode == 0
    assert {at: value for at, (value, _) in points(embedded, team).items()} == {0: 1, 1: 2, 2: 3}


@pytest.mark.parametrize(
    ("commits", "said"),
    [
        ("main", "not a range"),
        ("main..main~1", "older one goes first"),
        ("--all..main", "No such option"),
        ("main~100..main", "not know the commit main~100. To measure the whole history, write ..main"),
    ],
)
def test_a_wrong_range_is_named(embedded, tmp_path, commits, said):
    done = SlowingHistory(tmp_path, "never", [1, 2]).run(embedded, "backfill", commits)
    assert done.returncode == 2 and said in done.stderr


def test_the_gate_can_run_todays_benchmarks_on_a_base_that_lacks_them(embedded, tmp_path):
    team = SlowingHistory(tmp_path, "lent", [1, 2])
    status, job = team.job(embedded, "--base=HEAD~1", "--same-benchmarks")
    assert status == 1 and job["results"][0]["comparison"]["metrics"]["wall"]["ratio"] == pytest.approx(2)
