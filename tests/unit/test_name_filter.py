import pytest
from hypothesis import given
from hypothesis import strategies as st

from syncpoint.contract.name_filter import NameFilter

expressions = st.recursive(
    st.sampled_from(["x", "y", "z"]),
    lambda inner: st.one_of(
        inner.map("not {}".format),
        inner.map("({})".format),
        st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or"]), inner),
    ),
    max_leaves=6,
)


@given(expressions, st.text("XYZ", max_size=3))
def test_it_reads_as_python_would(expression, text):
    present = {name: name in text.lower() for name in "xyz"}
    assert NameFilter(expression).matches(text) == eval(expression, present)
    assert NameFilter(expression).may_match(text[:1]) >= eval(expression, present)


def test_a_files_name_alone_can_rule_it_out():
    assert not NameFilter("forward and not slow").may_match("slow_bench.py::")


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("a and", "at its end"),
        ("(a", "not closed"),
        ("a b", "before 'b'"),
        ("or a", "before 'or'"),
        ("(" * 99, "deeply"),
    ],
)
def test_a_bad_expression_says_where(expression, problem):
    with pytest.raises(ValueError, match=problem):
        NameFilter(expression)
