"""Results of made-up programs, whose memory at the peak is worked out from when each tensor is alive."""

from collections import Counter
from typing import NamedTuple

from syncpoint.contract.diagnosis import LineCost
from syncpoint.contract.memory import LineMemory, MemoryStep, MemoryUse
from tests.support import recordings

MIB = 2**20


class Step(NamedTuple):
    """A line, and the tensor that it allocates."""

    code: str
    mib: int = 0
    category: str = "activations"
    # The code of the line after which it is freed. By default it outlives the call.
    until: str | None = None
    file: str = "src/model.py"


def result_of(*steps, first_line=1):
    """Parameters and optimizer state are alive throughout."""
    codes = [step.code for step in steps]

    def is_alive(index, now):
        step = steps[index]
        last = codes.index(step.until, index) if step.until else len(steps)
        return step.mib and (step.category in ("parameters", "optimizer_state") or index <= now <= last)

    moments = [[index for index in range(len(steps)) if is_alive(index, now)] for now in range(len(steps))]
    totals = [
        sum((Counter({steps[i].category: steps[i].mib * MIB}) for i in alive), Counter()) for alive in moments
    ]
    peak = max(range(len(steps)), key=lambda now: totals[now].total())
    places = [{"file": step.file, "line": number} for number, step in enumerate(steps, first_line)]
    lines = [
        LineMemory(
            **places[i],
            code=codes[i],
            bytes=steps[i].mib * MIB,
            categories={steps[i].category: steps[i].mib * MIB},
        )
        for i in moments[peak]
    ]
    result = recordings.result("item_for_progress_bar, fixed").model_copy(deep=True)
    result.diagnosis.helpers = []
    result.diagnosis.lines = [LineCost(**place, code=code) for place, code in zip(places, codes, strict=True)]
    result.diagnosis.memory = MemoryUse(
        peak=totals[peak].total(),
        categories=totals[peak],
        lines=sorted(lines, key=lambda line: -line.bytes),
        steps=[MemoryStep(event=now, categories=total, **places[now]) for now, total in enumerate(totals)],
    )
    metric = result.metrics["memory"]
    metric.median = metric.low = metric.high = totals[peak].total()
    return result


def training(hidden=400, scratch=100, first_line=1, weights=200):
    """It peaks at the loss, unless the optimizer's scratch space is large."""
    return result_of(
        Step("net = Net()", weights, "parameters"),
        Step("h = net.encode(x)", hidden, until="loss = net.decode(h)"),
        Step("loss = net.decode(h)", 300, until="loss = net.decode(h)"),
        Step("loss.backward()", 200, "gradients"),
        Step("opt.step()", scratch, "temporaries"),
        first_line=first_line,
    )
