"""Reads the operators' arguments and the GPU's allocations from a profiler session.

The profiler's flat records cut tensor lists short and have no addresses. Its tree of events has both.
"""

import functools
from typing import Any, NamedTuple

import torch
from torch._C._profiler import _EventType, _TensorMetadata

from syncpoint.protocol.operators import Arguments, Tensor

# The tree leaves out the GPU's allocations and frees that are in no operator. So a call runs in this range.
WHOLE_CALL = "syncpoint::call"


class AllocationRecord(NamedTuple):
    """On the profiler's clock. A free has negative bytes. The address is 0 if it is not known."""

    time: int
    address: int
    bytes: int
    # The correlation number of the operator that it happened in, or 0.
    operator: int


class OperatorDetails:
    def __init__(self, results: Any, device_type: str = "cuda") -> None:
        """`results` are those of a session that recorded shapes and memory."""
        self._device_type = device_type
        self._flat: dict[int, Any] = {}
        flat_allocations = []
        for event in results.events():
            if (name := event.name()).startswith("aten::"):
                self._flat[event.correlation_id()] = event
            elif name == "[memory]" and event.device_type().name.lower() == device_type:
                flat_allocations.append(AllocationRecord(event.start_ns(), 0, event.nbytes(), 0))
        self._events: dict[int, Any] = {}
        self.allocations: list[AllocationRecord] = []
        pending = [(event, 0) for event in results.experimental_event_tree()]
        while pending:
            event, operator = pending.pop()
            if event.tag == _EventType.TorchOp:
                operator = event.correlation_id
                self._events[operator] = event
            elif event.tag == _EventType.Allocation and event.extra_fields.device.type == device_type:
                fields = event.extra_fields
                self.allocations.append(
                    AllocationRecord(event.start_time_ns, fields.ptr, fields.alloc_size, operator)
                )
            pending += [(child, operator) for child in event.children]
        # Autograd's own thread is outside that range.
        in_tree = {one.time for one in self.allocations}
        self.allocations += [one for one in flat_allocations if one.time not in in_tree]
        self.allocations.sort()

    def arguments(self, correlation: int) -> Arguments:
        if correlation not in self._events:
            return Arguments([], [], False)
        event = self._events[correlation]
        fields, flat = event.extra_fields, self._flat.get(correlation)
        tensors = [
            [self._tensor(one) for one in (given if isinstance(given, list) else [given]) if _is_tensor(one)]
            for given in fields.inputs
        ]
        # Only the flat record has lists of integers, such as a convolution's stride.
        values = flat.concrete_inputs() if flat else []
        return Arguments(tensors, [_plain(value) for value in values], fields.allow_tf32_cublas)

    def _tensor(self, given: Any) -> Tensor:
        on_gpu, address = given.device.type == self._device_type, given.storage_data_ptr or 0
        return Tensor(
            tuple(given.sizes),
            tuple(given.strides),
            *_describe(given.dtype),
            on_gpu,
            address,
            given.impl_ptr or 0,
        )


def _is_tensor(value: object) -> bool:
    return isinstance(value, _TensorMetadata)


@functools.cache
def _describe(dtype: torch.dtype) -> tuple[str, int]:
    return str(dtype).removeprefix("torch."), dtype.itemsize


def _plain(value: object) -> object:
    items = value if isinstance(value, list) else [value]
    return value if all(isinstance(item, int) for item in items) else None
