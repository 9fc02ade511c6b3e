import json
import random
import zlib

from hypothesis import example, given
from hypothesis import strategies as st

from syncpoint.store import packing

TIMES = st.floats(0, 1e4).map(lambda seconds: round(seconds, 10))
LISTS = [st.lists(kind) for kind in (TIMES, st.floats(), st.integers(), TIMES | st.integers(0, 9))]


@given(st.dictionaries(st.text(), st.one_of(st.none(), *LISTS), max_size=4))
@example({"zeros": [0.0, -0.0], "whole": [2.0, 2.0], "edges": [1 - 2**53, 2**53 - 1], "past": [2**53 + 1]})
def test_any_samples_come_back_with_the_same_digits_and_types(samples):
    assert repr(packing.unpack_samples(packing.pack_samples(samples))) == repr(samples)


def test_timings_take_less_room_than_compressed_json():
    noise = random.Random(0)
    samples = {"wall": [round(noise.gauss(12e-6, 3e-7), 9) for _ in range(1000)], "launches": [3] * 400}
    assert len(packing.pack_samples(samples)) < 0.7 * len(zlib.compress(json.dumps(samples).encode()))
