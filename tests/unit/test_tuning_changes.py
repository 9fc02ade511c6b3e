import pytest

from syncpoint.tuning.changes import cuda_graph

OUT_OF_MEMORY = "OutOfMemoryError: CUDA out of memory."


# The first two are as torch 2.11 raised them on an H100.
@pytest.mark.parametrize(
    ("failure", "said"),
    [
        ("AcceleratorError: CUDA error: operation failed due to a previous error during capture", "it waits"),
        ("RuntimeError: Cannot prepare for replay during capturing stage.", "a CUDA graph already"),
        (OUT_OF_MEMORY, OUT_OF_MEMORY),
    ],
)
def test_a_failed_capture_is_explained(failure, said):
    assert said in cuda_graph.explain(failure)
