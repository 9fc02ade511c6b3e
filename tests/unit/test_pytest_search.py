"""Which files are searched for pytest-benchmark tests, going by their text."""

import pytest

from syncpoint.measure.workloads.checkout import Checkout, benchmark_files, looks_like_benchmarks
from syncpoint.protocol.requests import SourceTree

TEST = "def test_a(benchmark):\n    pass\n"
WRAPPER = "@pytest.fixture(name='timed')\ndef _timed(benchmark):\n    pass\n"
FACTORY = "def make(size):\n    def run(benchmark): ...\n    return run\n"
AUTOUSE = "@pytest.fixture(autouse=True)\ndef timed(request, benchmark): ..."
FOUND = {
    "plain": {"perf/test_a.py": TEST},
    "suffix": {"perf/a_test.py": "if True:\n    class TestA:\n        def test_a(self, benchmark): ..."},
    "two fixtures away": {
        "perf/test_a.py": "def test_a(synced): ...",
        "conftest.py": "@fixture\ndef synced(timed): ...",
        "plugins/timing.py": WRAPPER,
    },
    "usefixtures": {
        "perf/test_a.py": "pytestmark = pytest.mark.usefixtures('timed')",
        "conftest.py": WRAPPER,
    },
    "inherited": {
        "perf/test_a.py": "class TestA(shared.Base): ...",
        "shared.py": "class Base:\n    def test_a(self, benchmark): ...",
    },
    "imported": {"perf/test_a.py": "from shared import test_a", "shared.py": TEST},
    "imported under a test's name": {
        "perf/test_a.py": "from shared import Suite as TestA",
        "shared.py": "class Suite:\n    def test_a(self, benchmark): ...",
    },
    "imported with a star": {"perf/test_a.py": "from .shared import *", "perf/shared.py": TEST},
    "generic base": {
        "perf/test_a.py": "class TestA(Base[int]): ...",
        "shared.py": "class Base(Generic[T]):\n    def test_a(self, benchmark): ...",
    },
    "made by a function": {"perf/test_a.py": "test_a = shared.make(1)", "shared.py": FACTORY},
    "made in a loop": {"perf/test_a.py": FACTORY + "for n in (1, 2):\n    globals()[f'test_{n}'] = make(n)"},
    "made by a decorator": {"perf/test_a.py": "@make\ndef test_a(): ...", "shared.py": FACTORY},
    "autouse": {"perf/test_a.py": "def test_a(): ...", "perf/conftest.py": AUTOUSE},
    "broken": {"perf/test_a.py": TEST + "def ("},
    "broken conftest": {"perf/test_a.py": "def test_a(timed): ...", "conftest.py": "def timed(benchmark): ("},
    "ini": {
        "perf/time_a.py": "def time_a(benchmark): ...",
        "pytest.ini": "[pytest]\npython_files =\n    check_*.py\n    time_*.py\npython_functions = time_",
    },
    "toml": {
        "perf/time_a.py": TEST,
        "pyproject.toml": '[tool.pytest.ini_options]\npython_files = [\n"a_*.py",\n"time_*.py",\n]\nx = 1',
    },
}
NOT_FOUND = {
    "ordinary": {
        "perf/test_a.py": "def test_a(tmp_path):\n    cudnn.benchmark = True",
        "conftest.py": WRAPPER,
    },
    "a parameter": {"perf/test_a.py": "@pytest.mark.parametrize('benchmark, n', SETS)\n" + TEST},
    "script": {"perf/evaluate.py": TEST},
    "helper": {"perf/test_a.py": "from torch.utils import benchmark\ndef run(benchmark): ..."},
    "autouse elsewhere": {"perf/test_a.py": "def test_a(): ...", "other/conftest.py": AUTOUSE},
    "an ordinary star": {"perf/test_a.py": "from helpers import *", "helpers.py": "", "shared.py": TEST},
    "torch's benchmark": {"perf/test_a.py": "timer = benchmark.Timer()\nseconds = utils.benchmark(f)"},
    "an inner helper": {
        "perf/test_a.py": "unittest.main()",
        "run.py": "def main():\n    def f(benchmark): ...",
    },
    "broken and ordinary": {"perf/test_a.py": "def test_a(): ("},
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize("case", FOUND)
def test_a_file_that_uses_the_fixture_is_searched(tmp_path, case):
    write(tmp_path, FOUND[case])
    assert benchmark_files(tmp_path / "perf", tmp_path) == [tmp_path / next(iter(FOUND[case]))]


@pytest.mark.parametrize("case", NOT_FOUND)
def test_any_other_file_is_left_alone(tmp_path, case):
    write(tmp_path, NOT_FOUND[case])
    assert benchmark_files(tmp_path / "perf", tmp_path) == []


def test_a_script_with_the_name_of_a_test_stays_a_script(tmp_path):
    write(
        tmp_path,
        {"test_net.py": "import torch", "test_a.py": "def test_a(timed): ...", "conftest.py": WRAPPER},
    )
    assert [looks_like_benchmarks(tmp_path / name) for name in ("test_net.py", "test_a.py")] == [False, True]


def test_only_a_pytest_file_runs_its_conftest_before_any_preloaded_import(tmp_path):
    own = "from syncpoint.suite import benchmark\n@benchmark\ndef test_a(device): ..."
    write(tmp_path, {"conftest.py": "", "test_a.py": TEST, "bench_a.py": own, "test_own.py": own})
    checkout = Checkout(SourceTree(str(tmp_path), (".",)))
    assert checkout.files_run_for("test_a.py") == [tmp_path / "conftest.py", tmp_path / "test_a.py"]
    for name in ("bench_a.py", "test_own.py"):
        assert checkout.files_run_for(name) == [tmp_path / name] and not checkout.is_for_pytest(name)
