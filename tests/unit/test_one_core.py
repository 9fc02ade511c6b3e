import os
import threading

import pytest

from syncpoint.server import one_core
from tests.support.service import wait_for


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_only_the_serving_thread_is_limited_and_only_while_it_is_busy():
    every_core, requests, done = os.sched_getaffinity(0), [0], threading.Event()

    def serve():
        with one_core.while_busy(lambda: requests[0]):
            done.wait()

    def is_limited_under_load():
        requests[0] += 100
        return len(os.sched_getaffinity(loop.native_id)) == 1

    (loop := threading.Thread(target=serve)).start()
    try:
        wait_for(is_limited_under_load, "one core", seconds=20)
        assert os.sched_getaffinity(0) == every_core
        wait_for(lambda: os.sched_getaffinity(loop.native_id) == every_core, "all cores again", seconds=20)
    finally:
        done.set()
