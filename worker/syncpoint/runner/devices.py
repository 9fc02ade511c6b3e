"""Finds the GPUs through NVML, which opens no CUDA context."""

import os
from dataclasses import dataclass
from typing import Literal

import pynvml

from syncpoint.measure.host import cpu_name
from syncpoint.settings import StartupError


@dataclass(frozen=True)
class Device:
    name: str
    # NVML and CUDA may number GPUs differently, so a GPU is pinned and queried by its UUID.
    uuid: str | None = None
    driver: str | None = None
    # As nvidia-smi lists it, whatever CUDA_VISIBLE_DEVICES hides.
    index: int | None = None

    @property
    def type(self) -> Literal["cuda", "cpu"]:
        return "cuda" if self.uuid else "cpu"


def visible_gpus() -> list[Device]:
    try:
        pynvml.nvmlInit()
        driver = pynvml.nvmlSystemGetDriverVersion()
        handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
        gpus = [
            Device(pynvml.nvmlDeviceGetName(gpu), pynvml.nvmlDeviceGetUUID(gpu), driver, index)
            for index, gpu in enumerate(handles)
        ]
    except (pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded):
        return []
    except pynvml.NVMLError as error:
        raise StartupError(f"The NVIDIA driver does not answer: {error}. Mend it, or pass --cpu.") from error
    return select_visible(gpus, os.environ.get("CUDA_VISIBLE_DEVICES"))


def select_visible(gpus: list[Device], setting: str | None) -> list[Device]:
    """As CUDA reads CUDA_VISIBLE_DEVICES: numbers or UUID prefixes, up to the first that is wrong."""
    if setting is None:
        return gpus
    chosen: list[Device] = []
    for entry in (entry.strip() for entry in setting.split(",")):
        matches = [
            gpu
            for index, gpu in enumerate(gpus)
            if entry == str(index) or (entry.startswith("GPU-") and str(gpu.uuid).startswith(entry))
        ]
        if len(matches) != 1 or matches[0] in chosen:
            break
        chosen += matches
    return chosen


def choose(gpu: int | None, cpu: bool) -> Device:
    """With neither given: the first GPU, else the CPU."""
    gpus = [] if cpu else visible_gpus()
    if gpu is None and not gpus:
        return Device(f"CPU ({cpu_name()})")
    if (gpu or 0) >= len(gpus):
        seen = ", ".join(f"{index} ({device.name})" for index, device in enumerate(gpus)) or "none"
        raise StartupError(f"There is no GPU {gpu}. Visible GPUs: {seen}.")
    return gpus[gpu or 0]
