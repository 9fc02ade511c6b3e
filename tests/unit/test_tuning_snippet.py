"""The rewritten snippet, run as plain Python."""

import pytest

from syncpoint.protocol.tuning import Made, Model, Site, Survey
from syncpoint.tuning.snippet import SnippetProgram


def run(program):
    exec("\n".join(program.texts()), scope := {})
    return scope


def test_it_needs_nothing_in_scope_and_a_parameter_keeps_its_value():
    setup = "from __future__ import annotations\nn = 8\nx = torch.ones(n, device=device)"
    scope = run(SnippetProgram(Survey(), setup, ">>> y = x * len(name)", {"n": 3, "name": "it's"}, "cpu"))
    assert scope["y"].tolist() == [4, 4, 4]


def test_as_a_function_it_keeps_its_variables_and_its_value_and_takes_no_name_that_is_used():
    stmt = "with torch.no_grad():\n    a, b = 1, step  # é\n    a + b"
    program = SnippetProgram(Survey(), "step = 2", stmt, {}, "cpu")
    program.wrap_call("(lambda call: lambda: 10 * call())({call})")
    scope = run(program)
    assert (scope["a"], scope["step"], scope["step_"]()) == (1, 2, 30)


def test_statements_that_replace_a_tensor_of_the_set_up_stay_as_they_are():
    assert not SnippetProgram(Survey(replaced=["x"]), "", "x = x * 2", {}, "cpu").can_wrap_call


def test_arguments_go_into_the_call_that_made_the_object():
    setup = (
        "def Adam(*given, **named):\n    return named\né = 1; one = Adam(é,\n  foreach=True)\ntwo = Adam(2)"
    )
    program = SnippetProgram(Survey(), setup, "pass", {}, "cpu")
    made = Made(Site("Adam", "<setup>", 3), None, None, {})
    program.pass_arguments(made, fused=True)
    program.pass_arguments(made, capturable=True)
    scope = run(program)
    assert (scope["one"], scope["two"]) == ({"fused": True, "capturable": True}, {})
    assert not program.can_pass_arguments(made._replace(site=Site("Adam", "/library.py", 3)))


@pytest.mark.parametrize(
    ("stmt", "can"),
    [
        ("loss = f()\nloss.backward()", True),
        ("f().backward()", False),
        ("loss = f(); loss.backward()", False),
        ("a = f()\na.backward()\nb = g()\nb.backward()", False),
        ("train()", False),
        ("# A comment\nloss.backward()", False),
    ],
)
def test_autocast_encloses_statements_only_where_it_can_leave_out_the_backward_pass(stmt, can):
    assert SnippetProgram(Survey(has_backward=True), "", stmt, {}, "cpu").can_enclose_forward == can


def test_a_copy_of_an_edited_model_runs_its_own_weights_and_can_be_pickled():
    stmt = "import copy, pickle\nother = copy.deepcopy(net)\nother.bias.data += 1\npickle.dumps(net)"
    program = SnippetProgram(
        Survey(models=[Model("net", "Linear", "net")]), "net = torch.nn.Linear(1, 1)", stmt, {}, "cpu"
    )
    program.wrap_forward("torch.inference_mode()({forward})")
    scope = run(program)
    old, new = (scope[name](scope["torch"].ones(1)) for name in ("net", "other"))
    assert new.is_inference() and (new - old).item() == pytest.approx(1)
