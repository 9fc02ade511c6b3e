"""Unchanged pytest-benchmark tests under `syncpoint ci`, `measure` and the GPU's timers."""

import json
import sys
from xml.etree import ElementTree

import pytest
from pytest import approx

from syncpoint.contract.benchmark import Case, SuiteBenchmark
from syncpoint.contract.suite import Suite
from syncpoint.measure.tasks import discover
from syncpoint.protocol.failures import BenchmarkError
from syncpoint.protocol.requests import Discover, SourceTree
from syncpoint.runner.job_context import Side, SuiteTree
from tests.support import simulated_gpu
from tests.support.repository import SLEEPER, Repository
from tests.support.service import run_cli

# The installed plugins take longer to load than all else here. One test has them.
WORK = {name: text for name, text in SLEEPER.items() if name.startswith("src")} | {
    "pyproject.toml": SLEEPER["pyproject.toml"] + "\nenv.PYTEST_DISABLE_PLUGIN_AUTOLOAD = '1'",
    "pytest.ini": """
        [pytest]
        addopts = -n auto --cov=work --cov-report term --benchmark-skip --strict-markers --strict-config
            -m "not benchmark" --size 3
        pythonpath = helpers
        filterwarnings = error
        required_plugins = pytest-cov
        timeout = 1
        """,
    "helpers/sizes.py": "ALL = [(1, 2)]",
    "conftest.py": """
        import pytest, sizes

        def pytest_generate_tests(metafunc):
            if metafunc.cls:
                metafunc.parametrize("shape", sizes.ALL)

        def pytest_addoption(parser):
            parser.addoption("--size", type=int)

        def pytest_benchmark_update_json(config, benchmarks, output_json):
            pass

        @pytest.fixture(scope="session")
        def size(request):
            assert not request.config.getoption("--benchmark-skip")
            yield request.config.getoption("--size")
            print("torn down")

        @pytest.fixture
        def timed(benchmark):
            return lambda call: benchmark(call)
        """,
}


def by_name(job):
    return {one["benchmark"]: one for one in job["results"]}


def test_each_form_is_timed_within_its_fixtures_and_blocks(embedded, tmp_path):
    forms = """
        import os, pytest, tempfile, torch
        from syncpoint.suite import benchmark
        from work.clock import sleep

        @benchmark
        def own():
            return lambda: sleep(0.001)

        @pytest.fixture(autouse=True)
        def patched(monkeypatch):
            monkeypatch.setenv("PATCHED", "yes")

        @pytest.fixture
        def doubled(request):
            return request.param * 2

        def test_ordinary():
            print("an ordinary test ran")

        class TestBlocks:
            @pytest.mark.timeout(1)
            @pytest.mark.benchmark(group="blocks", min_rounds=5)
            @pytest.mark.parametrize("doubled", [pytest.param(1, id="one")], indirect=True)
            def test_open(self, benchmark, size, shape, doubled):
                def call(folder, *, seconds):
                    assert not torch.is_grad_enabled() and torch.is_autocast_enabled("cpu")
                    assert os.path.isdir(folder) and os.environ["PATCHED"]
                    sleep(seconds)
                    return "done"

                with torch.no_grad(), torch.autocast("cpu"), tempfile.TemporaryDirectory() as folder:
                    assert benchmark(call, folder, seconds=size * doubled / 1000) == "done"
                assert benchmark.stats["median"] == pytest.approx(0.006) == benchmark.stats.stats.mean
                benchmark.extra_info["group"] = benchmark.group

        def test_decorator(benchmark):
            @benchmark
            def result():
                sleep(0.003)
                return 7
            assert result == 7

        def test_rounds(benchmark):
            open_ones = []

            def setup():
                sleep(0.005)
                open_ones.append(fresh := [0.002])
                return (fresh,), {}

            benchmark.pedantic(lambda fresh: sleep(fresh.pop()), setup=setup, teardown=open_ones.remove)
            assert not open_ones
        """
    files = {
        "benchmarks/test_forms.py": forms,
        "benchmarks/wrapped_test.py": "from work import pace\ndef test_it(timed):\n    timed(pace.pause)",
        "benchmarks/test_ordinary.py": "import absent\ndef test_it():\n    pass",
    }
    team = Repository(tmp_path / "team", WORK | files)
    status, job = team.job(embedded, "--project=pytest-forms")
    assert (status, job["gate"]) == (0, "passed"), job["error"]
    results, blocks = by_name(job), "TestBlocks::test_open[shape=[1,2]-one]"
    assert {name: one["metrics"]["wall"]["median"] for name, one in results.items()} == approx(
        {"own": 0.001, blocks: 0.006, "test_decorator": 0.003, "test_rounds": 0.002, "test_it": 0.002}
    )
    assert results["test_decorator"]["line"] == team.line_of("benchmarks/test_forms.py", "def test_decorator")
    assert '{"group": "blocks"}' in results[blocks]["notes"][0]["message"]
    assert "setup or a teardown" in results["test_rounds"]["unmeasured"]["loop"]
    assert job["output"].splitlines()[1:] == ["torn down"]

    _, chosen = team.job(embedded, "benchmarks/test_forms.py::TestBlocks", "--project=pytest-forms")
    assert [one["series"] for one in chosen["results"]] == [results[blocks]["series"]]


def test_a_slowdown_and_other_outputs_are_found_and_skips_are_listed(embedded, tmp_path):
    tests = """
        import pytest, torch
        from work import pace

        @pytest.mark.parametrize("shape", [(4,)])
        def test_pause(benchmark, shape):
            benchmark.pedantic(lambda x: x.add_(pace.pause()), setup=lambda: ((torch.ones(shape),), {}))

        @pytest.mark.skipif(pace.pause() == 2, reason="no longer")
        def test_dropped(benchmark):
            benchmark(pace.pause)

        @pytest.mark.skipif(pace.pause() == 1, reason="not yet")
        def test_revived(benchmark):
            benchmark(pace.pause)
        """
    team = Repository(tmp_path / "team", WORK | {"benchmarks/test_work.py": tests})
    team.edit("src/work/pace.py", "0.002)\n    return 1.0", "0.004)\n    return 2.0")
    team.edit("benchmarks/test_work.py", "[(4,)]", "[(9,), (4,)]")
    junit = tmp_path / "junit.xml"
    status, job = team.job(embedded, "--base=main", "-k", "not 9", "--junit", junit)
    assert (status, job["removed"], job["new"]) == (1, [], []), job["error"]
    slower, dropped, revived = job["results"]
    assert slower["comparison"]["metrics"]["wall"]["ratio"] == approx(2)
    assert slower["comparison"]["outputs"]["agree"] is False
    assert (dropped["error_kind"], dropped["error"]) == ("skipped", "Skipped: no longer")
    assert revived["comparison"] is None and "Skipped: not yet" in revived["notes"][-1]["message"]
    assert ElementTree.parse(junit).find(".//skipped").get("message") == "Skipped: no longer"

    done = team.ci(embedded, "-k", "dropped or revived")
    assert done.returncode == 0 and "Passed in part: 1 measured, 1 skipped." in done.stdout
    done = team.ci(embedded, "-k", "dropped")
    assert done.returncode == 2 and "Every benchmark was skipped" in done.stdout


ENDINGS = """
    import pytest
    from work import pace

    def test_assert(benchmark):
        assert benchmark(pace.pause) == 5

    def test_swallowed(benchmark):
        with pytest.raises(ZeroDivisionError):
            benchmark(lambda: 1 / 0)

    def test_twice(benchmark):
        benchmark(pace.pause), benchmark(pace.pause)

    def test_fixture(benchmark, mocker):
        pass

    def test_uncalled(benchmark):
        pass

    @pytest.mark.xfail(reason="known")
    def test_xfail(benchmark):
        assert benchmark(pace.pause) == 5
    """


def test_a_test_that_does_not_pass_says_why_and_has_no_figures(embedded, tmp_path):
    files = {
        "benchmarks/test_endings.py": ENDINGS,
        "benchmarks/test_import.py": "import absent\ndef test_it(benchmark): ...",
        "benchmarks/test_optional.py": "import pytest\npytest.importorskip('absent')\ndef test(benchmark): 1",
        "benchmarks/deep/conftest.py": "1 / 0",
        "benchmarks/deep/test_deep.py": "def test_it(benchmark): ...",
    }
    status, job = Repository(tmp_path / "team", WORK | files).job(embedded, "--project=pytest-endings")
    expected = {
        "test_assert": ("exception", "assert 1.0 == 5"),
        "test_swallowed": ("exception", "division by zero (benchmarks/test_endings.py:9)"),
        "test_twice": ("exception", "only once (benchmarks/test_endings.py:12)"),
        "test_fixture": ("invalid", "fixture 'mocker' not found"),
        "test_uncalled": ("skipped", "never calls"),
        "test_xfail": ("skipped", "expected to fail. known"),
        "benchmarks/test_import.py": ("exception", "No module named 'absent' (benchmarks/test_import.py:1)"),
        "benchmarks/test_optional.py": ("skipped", "could not import 'absent'"),
        "benchmarks/deep/test_deep.py": ("exception", "(benchmarks/deep/conftest.py:1)"),
    }
    assert status == 2 and by_name(job).keys() == expected.keys()
    for name, result in by_name(job).items():
        kind, words = expected[name]
        assert (result["error_kind"], result["metrics"]) == (kind, {}) and words in result["error"]
        assert "site-packages" not in (result["traceback"] or "")


def test_measure_takes_a_test_file_with_the_real_plugins_installed(tmp_path):
    test = """
        from pytest_benchmark.fixture import BenchmarkFixture
        from work import pace

        def test_pause(benchmark: BenchmarkFixture, pytestconfig):
            assert not hasattr(pytestconfig, "workerinput")
            benchmark(pace.pause)
        """
    Repository(tmp_path).write(WORK | {"pyproject.toml": SLEEPER["pyproject.toml"], "test_work.py": test})
    done = run_cli("measure", "test_work.py", "--cpu", "--json", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["results"][0]["metrics"]["wall"]["median"] == approx(0.002)


def test_a_missing_pytest_is_named(tmp_path, monkeypatch):
    (tmp_path / "test_work.py").write_text("def test_it(benchmark): ...")
    monkeypatch.setitem(sys.modules, "pytest", None)
    with pytest.raises(BenchmarkError, match="pytest is not installed"):
        discover.run(Discover(SourceTree(str(tmp_path), ()), "test_work.py"))


ON_THE_GPU = """
    import gpu

    def step(seconds):
        gpu.launch("work", seconds)
        gpu.read_back()

    def test_plain(benchmark):
        benchmark(step, 0.002)

    def test_rounds(benchmark):
        def setup():
            gpu.launch("fill", 0.005)
            gpu.read_back()

        benchmark.pedantic(gpu.launch, ("work", 0.002), setup=setup)
    """


@pytest.fixture
def on_the_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    Repository(root := tmp_path / "team").write({"test_gpu.py": ON_THE_GPU})

    def measure(name):
        test = SuiteBenchmark(
            name=name, file="test_gpu.py", function=f"test_gpu.py::{name}", line=1, budget=0.1
        )
        side = Side(Case(test, {}), SuiteTree(root, Suite(source="0" * 64)))
        return simulated_gpu.measure_side(root, side)[0]

    return measure


def test_a_stall_is_placed_on_the_users_line(on_the_gpu):
    [stall] = [one for one in on_the_gpu("test_plain").findings if one.kind == "stall"]
    assert (stall.file, stall.line) == ("test_gpu.py", 5)


def test_a_rounds_setup_is_in_none_of_the_gpus_figures(on_the_gpu):
    result = on_the_gpu("test_rounds")
    figures = {name: result.metrics[name].median for name in ("busy", "launches", "stalls")}
    assert figures == approx({"busy": 0.002, "launches": 1, "stalls": 0}, rel=0.01)
    assert "setup or a teardown" in result.undiagnosed


def test_tests_that_a_function_makes_are_gated(embedded, tmp_path):
    made = """
        from work import pace

        def make():
            def run(benchmark):
                benchmark(pace.pause)
            return run

        test_made = make()
        """
    team = Repository(tmp_path, SLEEPER | {"benchmarks/test_made.py": made})
    team.edit("src/work/pace.py", "0.002", "0.004")
    status, job = team.job(embedded, "--base=main")
    assert status == 1 and by_name(job)["test_made"]["comparison"]["verdict"] == "slower"
