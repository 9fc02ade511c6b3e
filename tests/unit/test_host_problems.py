"""What is said about a host that cannot measure. The errors are those of torch, NVML and kineto."""

import os
import subprocess
import sys

import pynvml
import pytest

from syncpoint.contract.result import Result
from syncpoint.diagnose import trace_errors
from syncpoint.protocol.device import Device
from syncpoint.protocol.failures import Failure, causes_of
from syncpoint.protocol.messages import TorchBuild
from syncpoint.protocol.observations import ProfilerFailure
from syncpoint.runner import cuda_errors, self_check
from syncpoint.runner.cuda_errors import install_command
from syncpoint.runner.gpu import GpuMonitor, find_device, is_responding, usable_device, visible_gpus
from syncpoint.settings import StartupError
from tests.support import nvml
from tests.support.nvml import A100, LOST, V100

CU130 = TorchBuild("/env/python", "2.13.0+cu130", "13.0", ("sm_75", "sm_80", "sm_90", "sm_100", "sm_120"))
CU126 = TorchBuild("/env/python", "2.13.0+cu126", "12.6", ("sm_50", "sm_60", "sm_70", "sm_80", "sm_90"))
OLD_DRIVER = "RuntimeError: The NVIDIA driver on your system is too old (found version 12040)."
NO_KERNEL = "AcceleratorError: CUDA error: no kernel image is available for execution on the device"
COUNT = "RuntimeError: Unexpected error from cudaGetDeviceCount(). Error "


def gpu(driver, capability):
    return Device("NVIDIA X", "GPU-x", driver, 0, capability)


@pytest.mark.parametrize(
    ("error", "device", "torch", "cause", "fix"),
    [
        (OLD_DRIVER, gpu("550.54.15", (8, 0)), CU130, "driver 580 or later", "torch==2.13.0+cu126"),
        (OLD_DRIVER, gpu("570.86.10", (12, 0)), CU130, "this host has 570.86.10", "torch==2.11.0+cu128"),
        (OLD_DRIVER, gpu("470.57.02", (8, 0)), CU126, "driver 525 or later", "Upgrade the driver."),
        # A newer driver would not help this card.
        (OLD_DRIVER, gpu("550.54.15", (7, 0)), CU130, "compute capability 7.0", "torch==2.13.0+cu126"),
        (NO_KERNEL, gpu("580.65.06", (6, 1)), CU130, "no kernels for the NVIDIA X", "torch==2.13.0+cu126"),
        (NO_KERNEL, gpu("580.65.06", (12, 0)), CU126, "built for CUDA 12.6", "torch==2.13.0+cu130"),
        (NO_KERNEL, gpu("580.65.06", (3, 7)), CU130, "compute capability 3.7", "No build"),
        (COUNT + "804: forward compatibility", gpu("535.183.01", (8, 9)), CU130, "driver 580", "+cu126"),
        (COUNT + "804: forward compatibility", gpu("580.65.06", (8, 9)), CU130, "Error 804", "cuda-compat"),
        (COUNT + "802: system not yet initialized", gpu("580.65.06", (9, 0)), CU130, "802", "fabricmanager"),
        ("RuntimeError: No CUDA GPUs are available", gpu("580.65.06", (9, 0)), CU130, "No CUDA", "container"),
        ("RuntimeError: CUDA error: out of memory", gpu("580.65.06", (9, 0)), CU130, "memory", "nvidia-smi"),
    ],
)
def test_a_hosts_fault_is_the_workers_and_has_a_cause_and_a_fix(error, device, torch, cause, fix):
    failure = cuda_errors.explained(
        Failure("exception", error, causes=causes_of(error)), error != NO_KERNEL, device, torch
    )
    assert failure.kind == "worker" and cause in failure.message and fix in failure.message
    assert failure.is_gpu_lost == (fix in ("container", "cuda-compat"))


@pytest.mark.parametrize("error", [NO_KERNEL, "RuntimeError: CUDA error: out of memory"])
def test_an_error_of_the_benchmarks_own_code_or_extension_is_left_alone(error):
    failure = Failure("cuda", error, causes=causes_of(error))
    assert cuda_errors.explained(failure, False, gpu("580.65.06", (8, 9)), CU130) == failure


@pytest.mark.parametrize(
    ("version", "device", "wanted"),
    [
        ("2.6.0", gpu("580.65.06", (9, 0)), "2.6.0+cu126"),
        ("2.6.0", gpu("580.65.06", (12, 0)), "2.7.0+cu128"),
        ("2.8.0", gpu("580.65.06", (12, 0)), "2.8.0+cu128"),
        ("2.9.1", gpu("580.65.06", (12, 0)), "2.9.1+cu130"),
    ],
)
def test_an_old_torch_is_moved_only_as_far_as_the_gpu_needs(version, device, wanted):
    assert f" torch=={wanted} " in install_command(TorchBuild("python", f"{version}+cpu"), device)


def test_the_command_installs_a_published_version_and_the_torchvision_for_it():
    nightly = TorchBuild("/my env/python", "2.15.0.dev20261001+cu132", "13.2", has_torchvision=True)
    assert install_command(nightly, gpu("550.54.15", (8, 0))) == (
        "'/my env/python' -m pip install torch==2.14.0+cu126 --upgrade torchvision "
        "--index-url https://download.pytorch.org/whl/cu126"
    )


@pytest.mark.parametrize(
    ("warnings", "ending"),
    [
        ([], "No kernel trace: the profiler saw no kernels."),
        (["GPU trace is empty!"], "No kernel trace: the profiler saw no kernels."),
        (["Dropped 7 activity records"], "The profiler warned: Dropped 7 activity records."),
        (["function f() failed with error CUPTI_ERROR_UNKNOWN (999)"], "failed with CUPTI_ERROR_UNKNOWN."),
        (
            [
                "function cbapi->getCuptiStatus() failed with error CUPTI_ERROR_INSUFFICIENT_PRIVILEGES (35)",
                "CUPTI initialization failed - CUDA profiler activities will be missing",
                "function cuptiActivityFlushAll(1) failed with error CUPTI_ERROR_NOT_INITIALIZED (15)",
            ],
            "rebuild the initramfs, and reboot.",
        ),
    ],
)
def test_the_profilers_warnings_say_why_busy_is_missing_and_break_the_worker(warnings, ending):
    failure = ProfilerFailure("the profiler saw no kernels", warnings)
    unmeasured = {"busy": trace_errors.reason(failure)}
    assert unmeasured["busy"].endswith(ending)
    result = Result(
        benchmark="b", params={}, device="X", device_type="cuda", environment={}, unmeasured=unmeasured
    )
    assert self_check.judge(result, needs_trace=True).startswith(unmeasured["busy"])
    assert self_check.judge(result, needs_trace=False) is None


def test_the_profilers_log_is_kept_from_the_output_and_other_text_is_not():
    script = """
import os, torch
from syncpoint.measure.timers import profiler_log
with profiler_log.captured():
    with torch.autograd.profiler.profile(use_kineto=True):
        os.write(2, b"a thread's own line\\n")
    os.write(2, b"WARNING:2026-02-02 09:53:39 166:166 init.cpp:156] CUPTI initialization failed\\n" * 2)
print(profiler_log.warnings[-1], profiler_log.warnings.count(profiler_log.warnings[-1]))
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"KINETO_LOG_LEVEL": "2"},
        capture_output=True,
        text=True,
    )
    assert (done.stdout, done.stderr) == ("CUPTI initialization failed 1\n", "a thread's own line\n")


@pytest.fixture
def host(monkeypatch):
    described = {"driver": "580.65.06", "gpus": [A100, LOST, V100]}
    for name, function in nvml.functions(lambda: described).items():
        monkeypatch.setattr(pynvml, name, function)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return described


@pytest.mark.parametrize(
    ("setting", "indices"),
    [(None, [0, 1, 2]), ("2,0", [2, 0]), ("GPU-b1", [2]), ("GPU-gone,GPU-a1", [1, 0]), ("", []), ("-1", [])],
)
def test_a_lost_gpu_keeps_its_number_and_stops_no_other(host, monkeypatch, setting, indices):
    if setting is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", setting)
    found = [(gpu.index, bool(gpu.problem), gpu.type) for gpu in visible_gpus()]
    assert found == [(index, index == 1, "cuda") for index in indices]


def test_only_a_worker_is_started_on_a_gpu_with_a_problem(host):
    host["gpus"][0] = A100 | {"mig": pynvml.NVML_DEVICE_MIG_ENABLE}
    for number, cause in ((None, "nvidia-smi -i 0 -mig 0"), (1, "GPU 1 does not answer: GPU is lost")):
        assert cause in find_device(number, False).problem
        with pytest.raises(StartupError, match=cause):
            usable_device(number, False)
    assert usable_device(2, False).capability == (7, 0)


def test_a_gpu_that_goes_is_noticed_and_does_not_fail_its_monitor(host):
    device = usable_device(0, False)
    assert is_responding(device)
    host["gpus"][0] = LOST
    assert not is_responding(device)
    assert GpuMonitor(device).readings[0].sm_mhz is None


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("MIG-4f6c", "MIG slice"), ("0,MIG-4f6c", "MIG slice"), ("7", "no GPU"), ("GPU-f", "no GPU")],
)
def test_a_gpu_that_was_asked_for_never_silently_becomes_the_cpu(host, monkeypatch, setting, cause):
    host["gpus"] = [A100]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", setting)
    with pytest.raises(StartupError, match=cause):
        find_device(None, False)
    assert find_device(None, True).type == "cpu"


def test_a_driver_that_does_not_answer_is_the_problem_of_whichever_gpu_was_asked_for(host, monkeypatch):
    host["error"] = pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH
    assert "sudo reboot" in find_device(None, False).problem and find_device(3, False).index == 3
    host["error"] = pynvml.NVML_ERROR_DRIVER_NOT_LOADED
    assert "modprobe" in find_device(0, False).problem and find_device(None, False).type == "cpu"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    assert find_device(1, False).index == 6
