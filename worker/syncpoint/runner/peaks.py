"""Keeps a GPU's measured peaks, in memory and in the user's cache folder."""

import contextlib
import hashlib
import logging
import os
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from syncpoint.diagnose.conditions import POWER_CAP, THROTTLE_REASONS, GpuReading
from syncpoint.protocol import codec
from syncpoint.protocol.device import Device
from syncpoint.protocol.messages import TorchBuild
from syncpoint.protocol.peaks import Peaks

_log = logging.getLogger(__name__)

# A change of the card's power limit or frequency shows after this long, or once the file is deleted.
_LIFETIME_SECONDS = 7 * 86_400
# A card that is shared, or that fails to be measured, is not tried again for every benchmark.
_RETRY_SECONDS = 600


def distrust(readings: Sequence[GpuReading]) -> str | None:
    """Says why peaks that were measured under these conditions are not the card's."""
    # The driver can list the benchmark's process for a moment after it has ended.
    if statistics.median(one.processes or 0 for one in readings) > 1:
        return "another process had the GPU open"
    # Large matmuls bring any card to its power cap.
    if any((one.reasons or 0) & flag for one in readings for flag in THROTTLE_REASONS if flag != POWER_CAP):
        return "the GPU was throttled"
    return None


class PeakStore:
    def __init__(self, device: Device, folder: Path | None = None) -> None:
        # Path.expanduser raises for a user with no home, as in some containers.
        cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
        self._device, self._folder = device, folder or cache / "syncpoint"
        self._peaks: Peaks | None = None
        self._expires = 0.0

    def get(self, build: TorchBuild, measure: Callable[[], Peaks | None]) -> Peaks | None:
        """`measure` returns None if it could not give a figure to trust."""
        if time.time() < self._expires:
            return self._peaks
        override = os.environ.get("NVIDIA_TF32_OVERRIDE")
        identity = f"{self._device.uuid} {self._device.driver} {build.version} {build.cuda} {override}"
        file = self._folder / f"peaks-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"
        with contextlib.suppress(OSError, *codec.DECODING_ERRORS):
            if time.time() < (expires := file.stat().st_mtime + _LIFETIME_SECONDS):
                self._peaks, self._expires = codec.loads(Peaks, file.read_text()), expires
                return self._peaks
        peaks = measure()
        self._peaks = peaks or self._peaks
        self._expires = time.time() + (_LIFETIME_SECONDS if peaks else _RETRY_SECONDS)
        if peaks:
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                file.write_text(codec.dumps(peaks))
            except OSError as error:
                _log.info("The GPU's peaks will be measured again after a restart: %s", error)
        return self._peaks
