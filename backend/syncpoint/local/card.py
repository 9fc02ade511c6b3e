"""Supplies what a worker knows of its GPU, for one that this process has open: its readings and its peaks."""

import contextlib
import dataclasses
import functools
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from syncpoint.diagnose.conditions import BEFORE_START, GpuReading
from syncpoint.measure.live.placement import torch_build
from syncpoint.protocol import codec
from syncpoint.protocol.device import Device
from syncpoint.protocol.observations import Phase
from syncpoint.protocol.peaks import Peaks
from syncpoint.runner.peaks import PeakStore, distrust

if TYPE_CHECKING:
    from syncpoint.runner.gpu import GpuMonitor

_PEAKS_PROGRAM = "syncpoint.measure.live.peaks"
_PEAKS_SECONDS = 180


class Readings:
    """The GPU's frequency, temperature and users. There are none on a CPU, or without NVML."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._monitor: GpuMonitor | None = None
        self._running = contextlib.ExitStack()
        self.all: list[GpuReading] = []
        self.max_sm_mhz: int | None = None

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        if self._device.index is None:
            yield
            return
        from syncpoint.runner.gpu import GpuMonitor

        with self._running:
            self._monitor = monitor = self._running.enter_context(GpuMonitor(self._device))
            yield
        # This process had the GPU open beforehand, and would pass for another.
        self.all += [one for one in monitor.readings if one.phase != BEFORE_START]
        self.max_sm_mhz = monitor.max_sm_mhz

    def enter(self, phase: Phase) -> None:
        if phase == "diagnose":
            # Its thread takes the GIL, which would be charged to whichever line was running.
            self._running.close()
        elif self._monitor:
            self._monitor.phase = phase


class Card:
    def __init__(self, device: Device) -> None:
        self.device, self._store = device, PeakStore(device)

    @staticmethod
    @functools.cache
    def of(known_to_torch: Device) -> "Card":
        """NVML adds the driver, and the number by which the GPU is monitored."""
        if known_to_torch.uuid:
            with contextlib.suppress(ModuleNotFoundError):
                from syncpoint.runner import gpu

                return Card(gpu.with_uuid(known_to_torch.uuid) or known_to_torch)
        return Card(known_to_torch)

    def peaks(self) -> Peaks | None:
        return self._store.get(torch_build(), self._measure_peaks)

    def _measure_peaks(self) -> Peaks | None:
        """Uses another process, since the caller's autocast or TF32 settings would change them."""
        print("Syncpoint is measuring this GPU's peaks, which it does once a week.", file=sys.stderr)
        readings = Readings(self.device)
        try:
            with readings.taken():
                done = subprocess.run(
                    [sys.executable, "-P", "-m", _PEAKS_PROGRAM],
                    env=os.environ | {"CUDA_VISIBLE_DEVICES": str(self.device.uuid)},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    errors="replace",
                    timeout=_PEAKS_SECONDS,
                )
        except (OSError, subprocess.TimeoutExpired) as error:
            problem: str | None = str(error)
        else:
            # This process is idle meanwhile, so it does not count as sharing the GPU.
            others = [dataclasses.replace(one, processes=(one.processes or 1) - 1) for one in readings.all]
            problem = distrust(others) if others else None
            if done.returncode:
                problem = done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"
            if not problem:
                return codec.loads(Peaks, done.stdout.splitlines()[-1])
        print(f"Syncpoint could not measure them: {problem}", file=sys.stderr)
        return None
