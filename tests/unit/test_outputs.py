import pytest
import torch

from syncpoint.measure import outputs, snippet

SETUP = "torch.manual_seed(0)\nx = torch.randn(64, 64)"


@pytest.mark.parametrize(
    ("baseline", "candidate", "agree", "words"),
    [
        ("x @ x", "y = torch.mm(x, x)", True, "exactly"),
        ("(x @ x) @ x", "with torch.no_grad():\n    x @ (x @ x)", True, "to within 0.0"),
        ("x.sum().item()", "x.sum()", True, "exactly"),
        ("x.tanh()", "x.bfloat16().tanh()", True, "to within"),
        ("{'a': x, 'b': [x, None]}", "{'b': [x, None], 'a': x}", True, "exactly"),
        ("x.log()", "x.log()", True, "exactly"),
        ("y = x + 1\nprint", "y = 1 + x\npass", True, "(y)"),
        ("x", "x * 1.01", False, "values differ"),
        ("100.0", "2.0", False, "The worst is 2, where the baseline has 100."),
        ("x.masked_fill(x > 1, -1e9)", "(x * 2).masked_fill(x > 1, -1e9)", False, "values differ"),
        ("x.abs()", "x.sqrt() ** 2", False, "worst is nan"),
        ("torch.tensor([10**6])", "torch.tensor([10**6 + 1])", False, "1 of 1"),
        ("x.sum(0)", "x.sum(0, keepdim=True)", False, "shape [1, 64], and the baseline's [64]"),
        ("print", "x + 1", None, "not compared"),
    ],
)
def test_two_snippets_outputs(tmp_path, monkeypatch, baseline, candidate, agree, words):
    monkeypatch.setitem(snippet.sys.modules, "__main__", None)
    files = [tmp_path / "baseline", tmp_path / "candidate"]
    for stmt, file in zip((baseline, candidate), files, strict=True):
        outputs.save(snippet.build(SETUP, stmt, {}, torch.device("cpu"), None).outputs(), file)
    checked = outputs.check(*files)
    assert checked["agree"] is agree
    assert words in checked["message"]
