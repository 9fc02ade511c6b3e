"""What holds the peak, on real allocations from a CPU and on made-up ones."""

import gc
import itertools
import weakref

import torch
from hypothesis import given
from hypothesis import strategies as st

from syncpoint.diagnose.memory import MemoryReplay
from syncpoint.measure.profile.holdings import Owners, address_of
from syncpoint.protocol.memory import HeldBlock, Holdings
from syncpoint.protocol.trace import Allocation, ProfiledCall
from tests.support.cpu_profile import profiled_call


def test_a_training_step_has_each_category():
    net = torch.nn.Sequential(torch.nn.Linear(256, 256, bias=False), torch.nn.Linear(256, 256, bias=False))
    optimizer, x = torch.optim.Adam(net.parameters(), foreach=True), torch.randn(4, 256)

    def step():
        net(x).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    step()
    owners, weights = Owners({"net": net}), 2 * net[0].weight.nbytes
    states = [state[name] for state in optimizer.state.values() for name in ("exp_avg", "exp_avg_sq")]
    blocks = [
        HeldBlock(at, tensor.nbytes, "setup", None, True, owners.roles.get(at), owners.modules.get(at))
        for tensor in (*net.parameters(), *states, x)
        for at in [address_of(tensor)]
    ]
    use = MemoryReplay(profiled_call(step, ()), Holdings(blocks, [], {})).at_peak()
    expected = {
        "parameters": weights,
        "gradients": weights,
        "optimizer_state": 2 * weights,
        "other": x.nbytes,
    }
    assert expected.items() <= use.categories.items()
    assert [(one.name, one.depth) for one in use.modules] == [("net", 0), ("net.0", 1), ("net.1", 1)]


@given(
    st.lists(st.integers(1, 4), max_size=5),
    st.lists(st.tuples(st.integers(0, 4), st.booleans()), max_size=600),
)
def test_the_rows_add_up_to_the_peak_even_where_addresses_are_unknown(held, steps):
    blocks = [
        HeldBlock(index + 1, size, "unknown", None, True, None, None) for index, size in enumerate(held)
    ]
    alive, events = [(block.address, block.bytes) for block in blocks], []
    for time, (size, is_known) in enumerate(steps):
        if size:
            alive.append((100 + time, size))
            events.append(Allocation(time, 100 + time, size))
        elif alive:
            address, size = alive.pop(time % len(alive))
            events.append(Allocation(time, address * is_known, -size))
    profiled = ProfiledCall(0, 1, 0, [], allocations=events)
    use = MemoryReplay(profiled, Holdings(blocks, [], {})).at_peak()
    peak = max(itertools.accumulate((event.bytes for event in events), initial=sum(held)))
    assert use.peak == peak == sum(line.bytes for line in use.lines) == sum(use.categories.values())
    assert max(sum(step.categories.values()) for step in use.steps) == peak and len(use.steps) <= 400


def test_looking_for_owners_keeps_nothing_alive():
    variables = {"y": torch.ones(4), "net": torch.nn.Linear(2, 2)}
    output = weakref.ref(variables["y"])
    gc.disable()
    try:
        assert address_of(variables["y"]) in Owners(variables).tensors
        variables["y"] = None
        assert output() is None
    finally:
        gc.enable()
