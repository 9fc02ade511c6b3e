import itertools

import pytest

from syncpoint.ci import commit_line, todays_benchmarks
from syncpoint.sources.archive import File, Tree

FILES = [
    "benchmarks/bench_a.py",
    "benchmarks/common.py",
    "pkg/bench_b.py",
    "pkg/perf.py",
    "pkg/workbench/model.py",
    "pkg/perf_tests/input.json",
    "speed.py",
    "tests/conftest.py",
]


def tree(content, *names):
    return Tree((name, File(content)) for name in names)


@pytest.mark.parametrize(
    ("paths", "folder", "expected"),
    [
        (["benchmarks"], ".", ["benchmarks/bench_a.py", "benchmarks/common.py"]),
        (["benchmarks/bench_a.py::f"], ".", ["benchmarks/bench_a.py", "benchmarks/common.py"]),
        (["pkg"], ".", ["pkg/bench_b.py", "pkg/perf_tests/input.json"]),
        (["speed.py", "tests"], ".", ["speed.py", "tests/conftest.py"]),
        # The whole project lies in a folder of that name, so it has the code too.
        (["benchmarks"], "benchmarks", ["benchmarks/bench_a.py"]),
        ([], ".", []),
    ],
)
def test_only_benchmarks_and_their_folders_are_todays(paths, folder, expected):
    mixed, _ = todays_benchmarks.put_into(
        (tree(b"old", *FILES), {}), (tree(b"today", *FILES), {}), paths, folder
    )
    assert [name for name in FILES if mixed.files[name].content == b"today"] == expected


def test_a_package_that_is_named_like_benchmarks_keeps_its_code_if_it_has_a_folder_of_them():
    names = ["llm_bench/model.py", "llm_bench/benchmarks/common.py"]
    mixed, _ = todays_benchmarks.put_into(
        (tree(b"old", *names), {}), (tree(b"today", *names), {}), ["llm_bench/benchmarks"], "."
    )
    assert [mixed.files[name].content for name in names] == [b"old", b"today"]


def test_benchmarks_come_and_go_with_today_and_code_with_its_commit():
    old, today = tree(b"", "bench_old.py", "old.py"), tree(b"", "bench_new.py", "new.py")
    mixed, _ = todays_benchmarks.put_into((old, {}), (today, {}), ["."], ".")
    assert mixed.files.keys() == {"bench_new.py", "old.py"}


@pytest.mark.parametrize("count", range(1, 40))
def test_coarse_to_fine_has_each_commit_once_and_halves_the_widest_gap(count):
    order = list(commit_line.coarse_to_fine(count))
    assert sorted(order) == list(range(count)) and order[0] == count - 1
    early = sorted(order[:9])
    assert all(later - earlier <= count / 8 + 1 for earlier, later in itertools.pairwise(early))
