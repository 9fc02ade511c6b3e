"""Finds the device that live callables work on. Unless one of them or the caller does, it starts no CUDA.

Timing GPU work as a CPU's would give wrong figures, while the reverse only adds a synchronize. So once CUDA
has started, the CPU is chosen only on evidence.
"""

import contextlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import torch

from syncpoint.measure.host import cpu_name
from syncpoint.measure.outputs import reachable
from syncpoint.measure.profile.gpu_blocker import GpuBlocker
from syncpoint.measure.tasks.measure import check_has_run
from syncpoint.measure.timers.host_clock import HostTimer
from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol.device import Device
from syncpoint.protocol.messages import TorchBuild

_MOST_OBJECTS = 60_000
_CPU = torch.device("cpu")
_ELSEWHERE = "The call was timed on {}, but has tensors on {}. Any work there is not waited for."
_NO_GPU_WORK = (
    "The call showed no sign of GPU work, so it was timed on the CPU, with no synchronize. "
    'If it does use a GPU, pass device="cuda".'
)


class Placement(NamedTuple):
    device: torch.device
    # Each workload's first call in seconds, if it has been made.
    first_calls: list[float | None]
    # What the choice may leave out.
    caveat: str | None


def place(workloads: Sequence[Workload], wanted: object, must_call: bool) -> Placement:
    """Looks at the tensors that the calls refer to, and makes a first call of each if those do not tell."""
    given = None if wanted is None else _checked(wanted)
    seen = {device for one in workloads for device in _devices_in(one.observable.variables(), one)}
    first_calls: list[float | None] = [None] * len(workloads)
    if must_call or not (given or any(device.type == "cuda" for device in seen)):
        for position, workload in enumerate(workloads):
            with current(given or _CPU):
                first_calls[position], used = _first_call(workload)
            seen |= used
    current_gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else None
    device, caveat = choose(given, seen, current_gpu)
    return Placement(device, first_calls, caveat)


def choose(
    given: torch.device | None, seen: set[torch.device], current_gpu: int | None
) -> tuple[torch.device, str | None]:
    """`current_gpu` is None if CUDA has not started."""
    if not given and (foreign := sorted({one.type for one in seen} - {"cpu", "cuda", "meta"})):
        raise ValueError(
            f"The call has tensors on {foreign[0]}, and Syncpoint can wait only for NVIDIA GPUs. "
            'To time it all the same, synchronize within the call and pass device="cpu".'
        )
    gpus = sorted(
        (one for one in seen if one.type == "cuda"), key=lambda one: (one.index != current_gpu, one.index)
    )
    if given or gpus:
        device = given or gpus[0]
        others = " and ".join(str(one) for one in gpus if one != device)
        return device, _ELSEWHERE.format(device, others) if others else None
    if current_gpu is None:
        return _CPU, None
    return (_CPU, _NO_GPU_WORK) if _CPU in seen else (torch.device("cuda", current_gpu), None)


@contextlib.contextmanager
def current(device: torch.device) -> Iterator[None]:
    """Makes it the GPU that the timers use."""
    if device.type != "cuda":
        yield
        return
    earlier, GpuBlocker.device_index = GpuBlocker.device_index, device.index
    try:
        with torch.cuda.device(device):
            yield
    finally:
        GpuBlocker.device_index = earlier


def describe(device: torch.device) -> Device:
    if device.type != "cuda":
        return Device(f"CPU ({cpu_name()})")
    properties = torch.cuda.get_device_properties(device)
    return Device(properties.name, f"GPU-{properties.uuid}", capability=(properties.major, properties.minor))


def torch_build() -> TorchBuild:
    return TorchBuild(sys.executable, str(torch.__version__), torch.version.cuda)


def _checked(wanted: object) -> torch.device:
    name = str(wanted)
    kind, _, number = name.partition(":")
    if name == "cpu":
        return _CPU
    if kind != "cuda" or not (name == "cuda" or number.isdecimal()):
        raise ValueError(f'device should be "cpu", "cuda" or a GPU such as "cuda:1", but is {wanted!r}.')
    if not torch.cuda.is_available():
        raise ValueError(f'device is "{name}", but torch {torch.__version__} finds no GPU here.')
    if number and int(number) >= torch.cuda.device_count():
        raise ValueError(
            f'device is "{name}", but the last GPU here is cuda:{torch.cuda.device_count() - 1}.'
        )
    return torch.device("cuda", int(number) if number else torch.cuda.current_device())


def _devices_in(variables: Mapping[str, object], workload: Workload) -> set[torch.device]:
    with torch._C.DisableTorchFunction():
        found = [
            one.value
            for one in reachable.search(variables, workload.is_users, _MOST_OBJECTS).by_path.values()
        ]
        # The search gives a list of scalar tensors as one item.
        values = (one[-1] if isinstance(one, list | tuple) and one else one for one in found)
        return {one.device for one in values if isinstance(one, torch.Tensor)}


def _first_call(workload: Workload) -> tuple[float, set[torch.device]]:
    """Returns its seconds, and the devices on which it allocated or returned anything."""
    returned, before = list[object](), _allocations()

    def synchronize() -> None:
        # Only where torch has a context already, since synchronizing would open one.
        for index in _gpus():
            if vars(torch._C)["_cuda_hasPrimaryContext"](index):
                torch.cuda.synchronize(index)

    seconds, _ = HostTimer(lambda: returned.append(workload.call()), synchronize).once()
    check_has_run(returned[0])
    used = {torch.device("cuda", index) for index, _ in _allocations().items() - before.items()}
    return seconds, used | _devices_in({"result": returned[0]}, workload)


def _allocations() -> dict[int, int]:
    """Counts all that there have been, on each GPU that has had any."""
    counts = {index: torch.cuda.memory_stats(index).get("allocation.all.allocated", 0) for index in _gpus()}
    return {index: count for index, count in counts.items() if count}


def _gpus() -> range:
    return range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
