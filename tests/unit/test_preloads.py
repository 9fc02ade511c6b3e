import pytest

from syncpoint.measure.workloads.checkout import Checkout
from syncpoint.protocol.observations import ImportedModules
from syncpoint.protocol.requests import SourceTree
from syncpoint.runner.process import preloads

FILE = "perf/bench_a.py"


def checkout(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Checkout(SourceTree(str(root), (".", "src")))


def modules(*checkouts):
    return [one.module for one in preloads.leading_imports(checkouts, FILE).imports]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"""Doc."""\nfrom __future__ import annotations\nimport os, timm, torch', ["timm"]),
        ("from syncpoint.suite import benchmark\nfrom timm.models import resnet", ["timm.models"]),
        ("import timm\nimport os\nos.environ['A'] = '1'\nimport torchvision", ["timm"]),
        ("import patches_libraries\nimport timm", []),
        ("from . import sizes\nimport timm", []),
        ("try:\n    import timm\nexcept ImportError:\n    pass", []),
        ("import timm\ndef f(:", []),
        ("import timm\nx = " + "-" * 100_000 + "1", []),
        ("import timm\n" + "#" * 2**20, []),
        (b"import timm\0", []),
        (b"\xef\xbb\xbfimport timm\r\nx = '\\d'\r\n", ["timm"]),
        (b"# coding: latin-1\nimport timm  # \xe9", ["timm"]),
    ],
    ids=range(12),
)
def test_only_the_libraries_before_any_other_code_count(tmp_path, text, expected):
    assert modules(checkout(tmp_path, {FILE: text})) == expected


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ({"src/timm/__init__.py": ""}, ["scipy"]),
        ({"perf/timm.py": ""}, ["scipy"]),
        ({"statistics.py": ""}, []),
        ({"src": "an archive"}, []),
        ({"timm/notes.txt": ""}, ["scipy", "timm"]),
        ({"perf/__init__.py": "import sympy"}, ["sympy", "scipy", "timm"]),
        ({"perf/__init__.py": "print()"}, []),
    ],
)
def test_the_repositorys_own_modules_and_packages_go_first(tmp_path, others, expected):
    assert modules(checkout(tmp_path, {FILE: "import statistics, scipy, timm"} | others)) == expected


def test_two_sides_share_what_they_both_start_with(tmp_path):
    old = checkout(tmp_path / "old", {FILE: "import timm\nfrom transformers import A\nimport scipy"})
    new = checkout(tmp_path / "new", {FILE: "import math, timm\nfrom transformers import B\nimport scipy"})
    assert modules(old, new) == ["timm"]
    assert modules(old, checkout(tmp_path / "new", {"timm.py": ""})) == []


@pytest.mark.parametrize(
    ("old_variables", "new_variables", "expected"),
    [
        ({"MODE": "a"}, {"MODE": "a"}, ["timm", "timm.models"]),
        ({"MODE": "a"}, {}, []),
        ({"CUDA_LATE": "1"}, {"CUDA_LATE": "1"}, []),
    ],
)
def test_later_rounds_preload_what_both_sides_imported_under_the_same_variables(
    old_variables, new_variables, expected
):
    old = ImportedModules(["timm.models", "scipy", "timm"], [], old_variables)
    new = ImportedModules(["timm", "timm.models", "sympy"], [], new_variables)
    assert [one.module for one in preloads.common_imports(old, new).imports] == expected


OPTIMIZER = "optimizer = torch.optim.SGD(model.parameters())"


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ("%matplotlib inline\nimport timm\nx = 1\nimport scipy", ["timm"]),
        (f"import timm\n{OPTIMIZER}", ["timm", "torch._dynamo"]),
        (f"import os\nos.environ['TORCH_LOGS'] = 'dynamo'\n{OPTIMIZER}", []),
        (f"def build():\n    import sets_variables\n{OPTIMIZER}", []),
        ("import torchvision\nimport timm", []),
        ("import timm\ndef f(:", []),
    ],
)
def test_a_snippet_preloads_what_it_is_sure_to_import_in_the_same_way(tmp_path, setup, expected):
    (tmp_path / "torchvision.py").touch()
    assert [one.module for one in preloads.snippet_imports(setup, tmp_path).imports] == expected
