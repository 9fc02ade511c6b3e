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
