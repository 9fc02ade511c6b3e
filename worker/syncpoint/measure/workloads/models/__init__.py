"""Builds the timed call for a model that is named as `library:name`."""

import dataclasses
import importlib
from collections.abc import Callable
from typing import NamedTuple

import torch

from syncpoint.measure.workloads import base
from syncpoint.measure.workloads.models import layout, steps
from syncpoint.measure.workloads.models.task import Choice, Task
from syncpoint.protocol.failures import BenchmarkError
from syncpoint.protocol.observations import WorkloadNote
from syncpoint.protocol.requests import NamedModel, Params

_NO_CHANNELS = WorkloadNote(
    "no_channels", "channels_last changed nothing: this model has no 2D or 3D convolution."
)


class Generation(NamedTuple):
    # The timed call, for one of transformers' streamers.
    stream: Callable[[object], object]
    sequences: int
    tokens: int


@dataclasses.dataclass(frozen=True)
class ModelWorkload(base.Workload):
    generation: Generation | None = None
    note: WorkloadNote | None = None


def build(model: NamedModel, params: Params, device: torch.device) -> base.Workload:
    (library, _, name), mode = model.name.partition(":"), model.mode
    try:
        importlib.import_module(library)
    except (ImportError, RuntimeError) as error:
        raise BenchmarkError(
            f"{library} cannot be imported on this worker ({error}). "
            "Install Syncpoint's models extra there; in a checkout, run: make models"
        ) from error
    new_tokens = params.get("tokens", 16) if mode == "generate" else 0
    choice = Choice(
        name, mode, model.pretrained, params.get("batch", 1), params.get("size"), new_tokens, device
    )
    task: Task = importlib.import_module(f"{__name__}.from_{library}").load(choice)

    dtype = getattr(torch, params.get("dtype", "float32"))
    task.model.to(device)
    note = generation = None
    if params.get("channels_last"):
        task, note = layout.channels_last(task), None if layout.has_channels(task.model) else _NO_CHANNELS
    if compile_mode := params.get("compile"):
        task.model.forward = torch.compile(
            task.model.forward, mode=None if compile_mode is True else compile_mode
        )
    if mode == "train":
        call = steps.training(task, dtype, device)
    elif mode == "generate":
        call, stream = steps.generation(task, dtype, new_tokens)
        generation = Generation(stream, choice.batch, new_tokens)
    else:
        call = steps.inference(task, dtype)
    workload = ModelWorkload(**vars(base.of_function(call, {"model": task.model})))
    given = {"batch": choice.batch, "device": device, **params}
    return dataclasses.replace(
        workload, params=given, items=_items(task, choice), generation=generation, note=note
    )


def _items(task: Task, choice: Choice) -> base.Items:
    """Generation counts the tokens that it makes, and any other mode what it is given."""
    if choice.new_tokens:
        return base.Items(choice.batch * choice.new_tokens, "generated tokens")
    if (tokens := task.kwargs.get("input_ids")) is not None:
        return base.Items(tokens.numel(), "tokens")
    return base.Items(choice.batch, task.item_name)
