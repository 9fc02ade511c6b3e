"""Measures one live callable."""

from collections.abc import Callable
from typing import Literal

from syncpoint.local import arguments, session
from syncpoint.local.results import LocalResult
from syncpoint.measure.live.errors import CallersErrors


def measure(
    call: Callable[[], object],
    *,
    name: str | None = None,
    device: object = None,
    budget: float | None = None,
    diagnose: bool = True,
    l2: Literal["warm", "cold"] = "warm",
    flops: float | None = None,
    bytes: float | None = None,
    items: float | None = None,
) -> LocalResult:
    """Times `call` over many calls and, on a GPU, finds where its time goes.

    Args:
        call: Takes no arguments, as in `lambda: model(x)`.
        name: The result's heading. By default, the function's name.
        device: "cpu", "cuda" or "cuda:1". By default, the device that the call works on.
        budget: Seconds of timing. By default, 1 to 10.
        diagnose: False takes only the timings.
        l2: "cold" empties the GPU's L2 cache before each call.
        flops, bytes, items: One call's work, from which the result gets its rates.
    """
    workload = arguments.workload_of(call, "call")
    spec = arguments.spec_of(
        call, name, budget=budget, diagnose=diagnose, l2=l2, flops=flops, bytes=bytes, items=items
    )
    with CallersErrors(workload), session.opened([workload], spec, device) as opened:
        return session.Side(opened, workload, 0, spec.name).finish()
