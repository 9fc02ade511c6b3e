"""Builds the call for each mode. A diagnosis shows the inner functions' bodies as the timed code."""

from collections.abc import Callable
from typing import Any

import torch

from syncpoint.measure.workloads.models.task import Task

# Small, so that thousands of steps on one random batch keep the weights finite.
_LEARNING_RATE = 1e-5


def inference(task: Task, dtype: torch.dtype) -> Callable[[], object]:
    model = task.model.eval().to(dtype)
    args, kwargs = _cast(task.args, dtype), _cast(task.kwargs, dtype)

    def forward() -> object:
        with torch.inference_mode():
            return model(*args, **kwargs)

    return forward


def generation(
    task: Task, dtype: torch.dtype, tokens: int
) -> tuple[Callable[[], object], Callable[[object], object]]:
    """Also returns the same call for a streamer."""
    model: Any = task.model.eval().to(dtype)
    inputs, length = _cast(task.kwargs, dtype), {"min_new_tokens": tokens, "max_new_tokens": tokens}

    # Greedy and of fixed length, so that every call does the same work.
    def generate() -> object:
        return model.generate(**inputs, do_sample=False, num_beams=1, **length)

    def stream(streamer: object) -> object:
        return model.generate(**inputs, do_sample=False, num_beams=1, **length, streamer=streamer)

    return generate, stream


def training(task: Task, dtype: torch.dtype, device: torch.device) -> Callable[[], object]:
    """A half-precision dtype means mixed precision, since AdamW on half-precision weights diverges."""
    model = task.model.train().float()
    optimizer = torch.optim.AdamW(model.parameters(), lr=_LEARNING_RATE)
    scaler = torch.GradScaler(device.type, enabled=dtype == torch.float16)
    args, kwargs, loss_of = task.args, task.kwargs, task.loss

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            loss = loss_of(model(*args, **kwargs))
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    return step


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, dict):
        return {key: _cast(item, dtype) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_cast(item, dtype) for item in value]
    return value.to(dtype) if value.is_floating_point() else value
