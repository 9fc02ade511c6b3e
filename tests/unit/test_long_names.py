from hypothesis import given
from hypothesis import strategies as st

from syncpoint.report.long_names import distinct, shortened


def test_a_pytest_id_keeps_its_test_and_parameters():
    name = "tests/benchmarks/vision/test_models.py::test_forward[resnet50-bf16]"
    assert shortened(name, 44) == "tests/bench….py::test_forward[resnet50-bf16]"


@given(st.lists(st.tuples(*[st.sampled_from("ab")] * 4), unique=True), st.integers(0, 60))
def test_names_stay_apart_wherever_they_differ(choices, padding):
    names = [("-" * padding).join(["", *letters, ""]) for letters in choices]
    assert len(set(distinct(names, 40))) == len(names)
