"""Finds and monitors GPUs through NVML, which opens no CUDA context."""

import contextlib
import os
import threading
from collections.abc import Callable
from typing import Any, Self

import pynvml

from syncpoint.diagnose.conditions import BEFORE_START, GpuReading
from syncpoint.measure.host import cpu_name
from syncpoint.protocol.device import Device
from syncpoint.settings import StartupError

# Each timed phase lasts at least 0.1 s, so each gets a reading.
_MONITOR_SECONDS = 0.04
_CONTROL_FILE = "/dev/nvidiactl"
_UNKNOWN_GPU = "Unknown GPU"
_DRIVER_ADVICE = {
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "It was upgraded while it was loaded. Run `sudo reboot`.",
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: (
        "Load it with `sudo modprobe nvidia`. After an upgrade of the kernel, it may need installing again."
    ),
    pynvml.NVML_ERROR_NO_PERMISSION: f"Add this user to the group that `ls -l {_CONTROL_FILE}` shows.",
}
_OTHER_DRIVER_ADVICE = "In a container, restart the container. Otherwise see `nvidia-smi` and `sudo dmesg`."


def select_visible(gpus: list[Device], setting: str | None) -> list[Device]:
    """Applies CUDA_VISIBLE_DEVICES as CUDA does: numbers or UUID prefixes, up to the first invalid one."""
    if setting is None:
        return gpus
    chosen: list[Device] = []
    for entry in (entry.strip() for entry in setting.split(",")):
        if entry.startswith("GPU-"):
            # An unknown UUID may belong to a GPU that does not respond.
            silent = [gpu for gpu in gpus if not gpu.uuid and gpu not in chosen]
            matches = [gpu for gpu in gpus if str(gpu.uuid).startswith(entry)] or silent[:1]
        else:
            matches = [gpu for index, gpu in enumerate(gpus) if entry == str(index)]
        if len(matches) != 1 or matches[0] in chosen:
            break
        chosen += matches
    return chosen


def find_device(gpu: int | None, cpu: bool) -> Device:
    """Returns the chosen device, by default the first GPU or else the CPU. A GPU may have a `problem`."""
    gpus = [] if cpu else visible_gpus(wanted=gpu)
    if gpu is None and not gpus:
        return Device(f"CPU ({cpu_name()})")
    if (gpu or 0) >= len(gpus):
        raise StartupError(f"There is no GPU {gpu}. Visible GPUs: {_listed(gpus)}.")
    return gpus[gpu or 0]


def usable_device(gpu: int | None, cpu: bool) -> Device:
    """Returns the chosen device, and raises StartupError if it has a problem."""
    device = find_device(gpu, cpu)
    if device.problem:
        raise StartupError(f"{device.problem} To measure on the CPU instead, pass --cpu.")
    return device


def is_responding(device: Device) -> bool:
    """Checks that the driver can still reach the GPU. This is cheap enough to do before every job."""
    if device.index is None:
        return True
    try:
        # A container that has lost its GPUs can still use the files that it has open, as NVML does.
        with contextlib.suppress(FileNotFoundError):
            os.close(os.open(_CONTROL_FILE, os.O_RDWR))
        pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(device.index))
    except (OSError, pynvml.NVMLError):
        return False
    return True


def visible_gpus(wanted: int | None = None) -> list[Device]:
    """Lists the GPUs, including those with a problem, so that the others keep their numbers."""
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    entries = ["0"] if setting is None else [entry.strip() for entry in setting.split(",")]
    if any(entry.startswith("MIG-") for entry in entries):
        raise StartupError(
            "CUDA_VISIBLE_DEVICES names a MIG slice, and Syncpoint measures only on whole GPUs. "
            "Name a GPU that is not in MIG mode (`nvidia-smi -L` lists them), or pass --cpu."
        )
    # People hide every GPU with "", "-1" or a word.
    if not (entries[0].isdecimal() or entries[0].startswith("GPU-")):
        return []
    try:
        gpus = _all_gpus(is_expected=wanted is not None or entries[0].startswith("GPU-"))
    except pynvml.NVMLError as error:
        advice = _DRIVER_ADVICE.get(error.value, _OTHER_DRIVER_ADVICE)
        problem = f"The NVIDIA driver does not answer: {error}. {advice}"
        # Nothing lists the GPUs now, so those that were asked for are assumed to exist.
        asked = [str(number) for number in range((wanted or 0) + 1)] if setting is None else entries
        return [
            Device(_UNKNOWN_GPU, index=int(entry) if entry.isdecimal() else position, problem=problem)
            for position, entry in enumerate(asked)
        ]
    visible = select_visible(gpus, setting)
    if not visible and (gpus or entries[0].startswith("GPU-")):
        raise StartupError(
            f"CUDA_VISIBLE_DEVICES is {setting!r}, which names no GPU of this host. "
            f"Its GPUs: {_listed(gpus)}. Correct it, or pass --cpu."
        )
    return visible


def with_uuid(uuid: str) -> Device | None:
    """Finds a GPU that CUDA already has open, whatever CUDA_VISIBLE_DEVICES has become since."""
    with contextlib.suppress(pynvml.NVMLError):
        return next((gpu for gpu in _all_gpus(is_expected=False) if gpu.uuid == uuid), None)
    return None


def _all_gpus(is_expected: bool) -> list[Device]:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError_LibraryNotFound:
        return []
    except pynvml.NVMLError_DriverNotLoaded:
        # The library is also installed on machines that have no GPU.
        if is_expected:
            raise
        return []
    driver = pynvml.nvmlSystemGetDriverVersion()
    return [_describe(index, driver) for index in range(pynvml.nvmlDeviceGetCount())]


def _describe(index: int, driver: str) -> Device:
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        name, uuid = pynvml.nvmlDeviceGetName(handle), pynvml.nvmlDeviceGetUUID(handle)
    except pynvml.NVMLError as error:
        advice = _DRIVER_ADVICE.get(
            error.value, "`sudo dmesg | grep Xid` may say why. A lost GPU usually needs `sudo reboot`."
        )
        unresponsive = f"GPU {index} does not answer: {error}. {advice}"
        return Device(_UNKNOWN_GPU, None, driver, index, problem=unresponsive)
    capability, problem = None, None
    with contextlib.suppress(pynvml.NVMLError):
        capability = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
    with contextlib.suppress(pynvml.NVMLError):
        # CUDA would run on one slice, whose figures would then go under the whole GPU's name.
        if pynvml.nvmlDeviceGetMigMode(handle)[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
            problem = (
                f"GPU {index} is in MIG mode, and Syncpoint measures only on whole GPUs. "
                f"If nobody needs its slices, run `sudo nvidia-smi -i {index} -mig 0`."
            )
    return Device(name, uuid, driver, index, capability, problem)


def _listed(gpus: list[Device]) -> str:
    return ", ".join(f"{index} ({device.name})" for index, device in enumerate(gpus)) or "none"


class GpuMonitor:
    """Reads a GPU's clock speeds, temperature and processes in a thread, while a benchmark runs on it."""

    def __init__(self, device: Device) -> None:
        """A GPU that does not answer gives empty readings, and leaves it to CUDA to say what is wrong."""
        self._gpu = None
        with contextlib.suppress(pynvml.NVMLError):
            # A search by UUID fails if any other GPU of the host is lost.
            self._gpu = pynvml.nvmlDeviceGetHandleByIndex(device.index)
        self.max_sm_mhz: int | None = self._ask(pynvml.nvmlDeviceGetMaxClockInfo, pynvml.NVML_CLOCK_SM)
        self.phase = BEFORE_START
        self.readings = [self._read()]
        self.phase = "start"
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._stop.wait(_MONITOR_SECONDS):
            self.readings.append(self._read())

    def _read(self) -> GpuReading:
        phase = self.phase
        processes = self._ask(pynvml.nvmlDeviceGetComputeRunningProcesses)
        return GpuReading(
            phase=phase,
            sm_mhz=self._ask(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_SM),
            memory_mhz=self._ask(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_MEM),
            reasons=self._ask(pynvml.nvmlDeviceGetCurrentClocksEventReasons),
            temperature=self._ask(pynvml.nvmlDeviceGetTemperature, pynvml.NVML_TEMPERATURE_GPU),
            processes=None if processes is None else len(processes),
        )

    def _ask(self, query: Callable[..., Any], *arguments: int) -> Any:
        try:
            return None if self._gpu is None else query(self._gpu, *arguments)
        except pynvml.NVMLError:
            return None
