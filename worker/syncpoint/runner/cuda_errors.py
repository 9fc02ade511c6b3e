"""Explains CUDA errors that are the host's fault, and names a build of torch that suits the host."""

import dataclasses
import re
import shlex
from typing import NamedTuple

from syncpoint.protocol.device import Device
from syncpoint.protocol.failures import Cause, Failure
from syncpoint.protocol.messages import TorchBuild

# A driver runs every minor version of its CUDA major version, and all older ones.
_OLDEST_DRIVER = {12: 525, 13: 580}
_ADVICE: dict[Cause, str] = {
    "gpu_unreachable": (
        "In a container, restart the container. Otherwise check the GPU with `nvidia-smi`. If it is there, "
        "run `sudo modprobe -r nvidia_uvm; sudo modprobe nvidia_uvm`, and if not, reboot."
    ),
    "driver_mismatch": (
        "The CUDA library does not match the loaded driver. After an upgrade of the driver, `sudo reboot`. "
        "Otherwise take any cuda-compat folder out of LD_LIBRARY_PATH."
    ),
    "no_fabric_manager": (
        "A host with NVSwitch needs the fabric manager of its driver's version: "
        "`sudo systemctl enable --now nvidia-fabricmanager`."
    ),
    "gpu_occupied": "Another process has filled or reserved this GPU. `nvidia-smi` lists it.",
}


class _Published(NamedTuple):
    cuda: str
    oldest_gpu: tuple[int, int]
    newest_gpu_major: int
    first_torch: str
    last_torch: str


# From PyTorch's support matrix for x86-64, the most preferable first.
_PUBLISHED = (
    _Published("13.0", (7, 5), 12, "2.9.0", "2.14.0"),
    _Published("12.6", (5, 0), 9, "2.6.0", "2.14.0"),
    _Published("12.8", (7, 5), 12, "2.7.0", "2.11.0"),
)


def explained(failure: Failure, is_at_start: bool, gpu: Device, torch: TorchBuild) -> Failure:
    """Blames the worker where the host is at fault. `is_at_start` means that no benchmark code had run."""
    if mismatch := _mismatch(failure.causes, gpu, torch):
        return Failure("worker", mismatch, failure.traceback)
    if not is_at_start or failure.kind not in ("exception", "cuda", "out_of_memory"):
        return failure
    advice = next((advice for cause, advice in _ADVICE.items() if cause in failure.causes), "")
    message = f"CUDA did not start: {failure.message.rstrip('.')}. {advice}".rstrip()
    return dataclasses.replace(failure, kind="worker", message=message)


def unusable_build(torch: TorchBuild, device: Device) -> str | None:
    """Returns why this torch cannot measure on the device, as far as that shows without starting CUDA."""
    if device.type == "cuda" and not torch.cuda:
        command = install_command(torch, device)
        install = f"Install one that has: `{command}`" if command else "Install one that has"
        return f"This build of torch ({torch.version}) has no CUDA. {install}. Or pass --cpu."
    return None


def lacks_kernels(torch: TorchBuild, capability: tuple[int, int]) -> bool:
    """Machine code runs on later GPUs of its own major version, and PTX on all later ones."""
    for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.architectures)):
        if (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0]):
            return False
    return bool(torch.architectures)


def _mismatch(causes: tuple[Cause, ...], gpu: Device, torch: TorchBuild) -> str | None:
    """Is asked only after a failure, since NVIDIA's compatibility package lets old drivers run a new CUDA."""
    command, name = install_command(torch, gpu), f"torch {torch.version} is built for CUDA {torch.cuda}"
    may_lack_kernels = "no_kernel_image" in causes or "old_driver" in causes
    if may_lack_kernels and gpu.capability and lacks_kernels(torch, gpu.capability):
        problem = (
            f"{name}, with no kernels for the {gpu.name} "
            f"(compute capability {gpu.capability[0]}.{gpu.capability[1]})."
        )
        if command:
            return f"{problem} Install a build that has them: `{command}`."
        return f"{problem} No build that Syncpoint knows of suits this GPU with driver {gpu.driver}."
    needed = _OLDEST_DRIVER.get(_release(torch.cuda)[0]) if torch.cuda else None
    if "old_driver" in causes and needed and gpu.driver and _release(gpu.driver)[0] < needed:
        problem = f"{name}, which needs NVIDIA driver {needed} or later, and this host has {gpu.driver}."
        other_build = f", or install a build that suits it: `{command}`" if command else ""
        return f"{problem} Upgrade the driver{other_build}."
    return None


def install_command(installed: TorchBuild, gpu: Device) -> str | None:
    """Returns the pip command for a published build that suits this GPU and its driver, if there is one."""
    if not (builds := [build for build in _PUBLISHED if _suits(build, gpu)]):
        return None
    version = installed.version.partition("+")[0]
    # A team that stays on an old torch should be moved from it as little as possible.
    build = min(builds, key=lambda build: max(_release(build.first_torch), _release(version)))
    if not re.fullmatch(r"[\d.]+", version) or _release(version) > _release(build.last_torch):
        version = build.last_torch
    elif _release(version) < _release(build.first_torch):
        version = build.first_torch
    tag = f"cu{build.cuda.replace('.', '')}"
    # Without the tag, pip would keep the same version's other build.
    packages = f"torch=={version}+{tag}" + (" --upgrade torchvision" if installed.has_torchvision else "")
    index = f"https://download.pytorch.org/whl/{tag}"
    return f"{shlex.quote(installed.python)} -m pip install {packages} --index-url {index}"


def _suits(build: _Published, gpu: Device) -> bool:
    if gpu.driver and _release(gpu.driver)[0] < _OLDEST_DRIVER[_release(build.cuda)[0]]:
        return False
    return not gpu.capability or (
        gpu.capability >= build.oldest_gpu and gpu.capability[0] <= build.newest_gpu_major
    )


def _release(version: str) -> tuple[int, ...]:
    """Returns (2, 13) for "2.13.0+cu126"."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
