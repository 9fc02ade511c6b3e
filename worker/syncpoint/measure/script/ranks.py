"""Refuses a launch with several ranks, before it can wait for ranks that will never start."""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import torch

from syncpoint.protocol.requests import Script
from syncpoint.protocol.script import LAUNCHERS, ONE_RANK

_WORLD_SIZES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE")


def refuse_several(script: Script, refuse: Callable[[str], NoReturn]) -> None:
    """`refuse` is called with the reason, now or when the script starts its ranks."""
    if (name := script.program if script.is_module else Path(script.program).name) in LAUNCHERS:
        refuse(f"{name} starts ranks in other processes. {ONE_RANK}")
    for variable in _WORLD_SIZES:
        if (size := _number_in(variable)) > 1:
            refuse(f"{variable} is {size}, so this is one of several ranks. {ONE_RANK}")

    def check_group(arguments: dict[str, Any]) -> None:
        size = arguments.get("world_size") or -1
        if (size := size if size > 0 else _number_in("WORLD_SIZE")) > 1:
            refuse(f"The script joins a process group of {size} ranks. {ONE_RANK}")

    def check_spawn(_: object) -> None:
        refuse(f"The script starts its ranks in other processes, with torch.multiprocessing. {ONE_RANK}")

    if torch.distributed.is_available():
        _check_before(
            "init_process_group", check_group, torch.distributed, torch.distributed.distributed_c10d
        )
    _check_before(
        "start_processes", check_spawn, torch.multiprocessing, sys.modules["torch.multiprocessing.spawn"]
    )


def _number_in(variable: str) -> int:
    return int(text) if (text := os.environ.get(variable, "").strip()).isdecimal() else 1


def _check_before(name: str, check: Callable[[dict[str, Any]], None], *modules: object) -> None:
    function = getattr(modules[0], name)

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        check(inspect.signature(function).bind(*args, **kwargs).arguments)
        return function(*args, **kwargs)

    for module in modules:
        setattr(module, name, checked)
