"""`syncpoint tune`, as it is typed."""

import json
import textwrap

import pytest

from tests.support.service import Program, run_cli
from tests.support.tuning import FORWARD, STUCK_AFTER_A_GAIN, only


def job_file(folder, benchmark):
    (folder / "job.json").write_text(json.dumps({"project": "p", "benchmarks": [{"name": "b"} | benchmark]}))


def test_a_benchmark_file_gets_its_lines_and_options_may_follow_it(tmp_path):
    body = textwrap.indent(FORWARD["setup"], "    ")
    code = "import torch\nfrom syncpoint.suite import benchmark\n@benchmark(budget=0.05)\ndef convolve():"
    (tmp_path / "bench_a.py").write_text(f"{code}\n{body}\n    return lambda: (pause(), model(x))\n")
    done = run_cli(
        "tune", "bench_a.py", "--cpu", "--without", "compile,autocast", "--html", "a.html", cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert "The best is 1.67× faster at the same precision." in done.stdout
    where = "# In convolve() of bench_a.py, before it returns, where `call` is the function that is timed"
    assert f"{where}\ncall = torch.inference_mode()(call)\n" in done.stdout
    assert "At the same precision: 1.67× faster" in (tmp_path / "a.html").read_text()


def test_ctrl_c_keeps_the_best_so_far(tmp_path):
    job_file(tmp_path, STUCK_AFTER_A_GAIN | {"tune": False, "against": {"stmt": "1"}})
    with Program(tmp_path, "tune", "job.json", "--json", "--cpu") as program:
        program.wait_for_log("trying inference mode .the best so far is")
        assert program.stop() == 1
        job = json.loads(next(line for line in program.log().splitlines() if line.startswith("{")))
    [result] = job["results"]
    best = result["tuning"]["best"]
    assert (job["status"], result["tuning"]["finished"], best["low"]) == ("cancelled", False, None)
    assert best["ratio"] == pytest.approx(0.6, rel=0.001) and "inference_mode()" in best["stmt"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (
            ["job.json", "--without", "complie"],
            "--without has 'complie', which is none of attention, autocast",
        ),
        (["job.json", "--budget", "-1"], "--budget "),
        (["job.json", "more"], "Only a script takes arguments"),
        (["train.py", "--budget", "its own"], "There is no file named train.py"),
    ],
)
def test_a_mistake_is_named(tmp_path, arguments, said):
    job_file(tmp_path, FORWARD)
    done = run_cli("tune", *arguments, cwd=tmp_path)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr


def test_a_tuning_can_be_stored_in_a_project_and_joins_no_history(embedded, tmp_path):
    job_file(tmp_path, FORWARD | {"tune_without": only("inference_mode")})
    done = run_cli(
        "tune", "job.json", "--cpu", "--project", "tuned here", cwd=tmp_path, **embedded.client_settings
    )
    assert done.returncode == 0, done.stderr
    [result] = embedded.job(done.stderr.strip().rpartition("/")[2])["results"]
    assert result["tuning"]["best"]["changes"] == ["inference_mode"]
    assert embedded.items("tuned here", "trends") == []
