"""Prints torch's own two FLOP counts for the models of `benchmarks.causes`, which runs this."""

import json

import torch
from torch.utils.flop_counter import FlopCounterMode

from syncpoint.measure.workloads import models
from syncpoint.protocol.requests import NamedModel
from tests.fixtures.tuned_workloads import COUNTED


def counts(benchmark):
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    call = models.build(
        NamedModel(benchmark["model"], benchmark["mode"], False), benchmark["params"], device
    ).call
    with torch.autograd.profiler.profile(with_flops=True) as profile:
        call()
    try:
        with FlopCounterMode(display=False) as counter:
            call()
        counted = counter.get_total_flops()
    except (AssertionError, RuntimeError):
        counted = None
    return [counted, sum(event.flops() for event in profile.kineto_results.events())]


if __name__ == "__main__":
    print(json.dumps({benchmark["name"]: counts(benchmark) for benchmark, _ in COUNTED}))
