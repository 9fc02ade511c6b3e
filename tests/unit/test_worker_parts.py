import pytest

from syncpoint.runner import gpu_lock
from syncpoint.runner.devices import Device, select_visible
from syncpoint.runner.output import OutputBuffer

GPUS = [Device("a", "GPU-aa"), Device("b", "GPU-ab"), Device("c", "GPU-c")]


@pytest.mark.parametrize(
    ("setting", "names"),
    [(None, "abc"), ("", ""), ("-1", ""), ("2, 0", "ca"), ("GPU-ab,2", "bc"), ("GPU-a", ""), ("0,7,1", "a")],
)
def test_visible_devices_are_read_as_cuda_reads_them(setting, names):
    assert "".join(gpu.name for gpu in select_visible(GPUS, setting)) == names


def test_a_gpu_is_held_by_one_at_a_time():
    def give_up():
        raise TimeoutError

    first, second = Device("a", "GPU-test-first"), Device("b", "GPU-test-second")
    with (
        gpu_lock.exclusive(first, give_up),
        gpu_lock.exclusive(second, give_up),
        pytest.raises(TimeoutError),
        gpu_lock.exclusive(first, give_up),
    ):
        pass
    with gpu_lock.exclusive(first, give_up):
        pass


def test_long_output_keeps_both_ends_and_counts_the_rest():
    printed = OutputBuffer()
    for text in ("first\0", "x" * 100_000, "last"):
        printed.add(text)
    text = printed.text()
    assert text.startswith("first\ufffd") and text.endswith("last")
    assert "36,010 characters left out" in text
