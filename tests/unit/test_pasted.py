import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from syncpoint.measure.cpu_fallback import CudaToCpu
from syncpoint.measure.pasted import parse

CLEAN = "for i in range(3):\n    if i:\n        y = i\n\n# done\nz = y"


def statements(code):
    return [
        (type(node), node.lineno) for node in ast.walk(parse(code, "<stmt>")[0]) if isinstance(node, ast.stmt)
    ]


@given(
    margin=st.sampled_from(["", " ", "    ", "\t", "\t\t", "\u00a0\u00a0"]),
    step=st.sampled_from(["    ", "  ", "\t", "\u00a0" * 4]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    mark=st.sampled_from(["", "\ufeff"]),
)
def test_any_spelling_gives_the_same_statements_on_the_same_lines(margin, step, ending, mark):
    lines = [margin + line.replace("    ", step) if line else "" for line in CLEAN.split("\n")]
    assert statements(mark + ending.join(lines) + ending) == statements(CLEAN)


@pytest.mark.parametrize(
    ("pasted", "meant"),
    [
        ("if a:\n\tb\n    c", "if a:\n    b\n    c"),
        ("    a\n# left\n    b", "a\n\nb"),
        ("a\n        b\n        c", "a\nb\nc"),
        ("%%timeit -n 10\na\n%timeit b", "\na\nb"),
        ("```python\na\n```", "\na"),
        (">>> if a:\n...     b\ntensor([1.])\n>>> c", "if a:\n    b\n\nc"),
    ],
)
def test_other_habits_of_copying_are_understood(pasted, meant):
    assert statements(pasted) == statements(meant)


def test_valid_code_is_never_altered():
    code = 's = """\n\tone\u00a0\n```\n>>> two\n"""'
    assert parse(code, "<stmt>")[1] == code


@pytest.mark.parametrize("code", ["a\nb\nc = = 1", "    a\r\n    b\r\n    c = = 1"])
def test_a_syntax_error_is_the_real_one(code):
    with pytest.raises(SyntaxError, match="invalid syntax") as raised:
        parse(code, "<stmt>")
    assert raised.value.lineno == 3


@given(st.text(" \t\n\r\0\ufeff#:=()'ax`>."))
def test_any_text_parses_or_is_a_syntax_error(text):
    try:
        assert isinstance(parse(text, "<stmt>")[0], ast.Module)
    except SyntaxError as error:
        assert error.msg


@pytest.mark.parametrize(
    ("code", "on_cpu"),
    [
        ("f(device='cuda:0')", "f(device='cpu')"),
        ("d = 'cuda'", "d = 'cpu'"),
        ("net.cuda(0)(x.to('cuda'))", "net.cpu()(x.to('cpu'))"),
        ("torch.cuda.synchronize()", "torch.cpu.synchronize()"),
        ("print('cuda', device.type == 'cuda')", "print('cuda', device.type == 'cuda')"),
    ],
)
def test_cuda_is_redirected_only_where_it_chooses_a_device(code, on_cpu):
    assert ast.unparse(CudaToCpu().visit(ast.parse(code))) == on_cpu
