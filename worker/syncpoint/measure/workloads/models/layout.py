"""Puts a model's weights and inputs into the channels-last memory format."""

import dataclasses
import itertools
from typing import Any

import torch

from syncpoint.measure.workloads.models.task import Task

# By the number of dimensions. `Module.to` takes one format, and so fails on a model that has both.
_FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}


def has_channels(model: torch.nn.Module) -> bool:
    return any(weight.dim() in _FORMATS for weight in model.parameters())


def channels_last(task: Task) -> Task:
    for tensor in itertools.chain(task.model.parameters(), task.model.buffers()):
        tensor.data = _converted(tensor.data)
    kwargs = {name: _converted(value) for name, value in task.kwargs.items()}
    return dataclasses.replace(task, args=tuple(map(_converted, task.args)), kwargs=kwargs)


def _converted(value: Any) -> Any:
    has_format = isinstance(value, torch.Tensor) and value.dim() in _FORMATS
    return value.to(memory_format=_FORMATS[value.dim()]) if has_format else value
