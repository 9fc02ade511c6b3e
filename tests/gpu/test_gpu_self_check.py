import pytest

from syncpoint.runner.accounts import Account
from syncpoint.runner.cuda_errors import lacks_kernels
from syncpoint.runner.gpu import is_responding, usable_device
from syncpoint.runner.process.runtime import Runtime
from syncpoint.runner.process.server import RootServer
from tests.support.host_faults import HostFault
from tests.support.service import Program, Service, run_cli, wait_for

pytestmark = pytest.mark.gpu

# CUPTI takes one subscriber in a process, so torch's profiler is then refused as it is under Nsight.
TAKE_CUPTI = """
import ctypes, sys
if "torch" in sys.modules:
    path = next(line.split()[-1] for line in open("/proc/self/maps") if "libcupti" in line)
    sys.callback = ctypes.CFUNCTYPE(None)(lambda: None)
    assert ctypes.CDLL(path).cuptiSubscribe(ctypes.byref(ctypes.c_void_p()), sys.callback, None) == 0
"""
HIDE_THE_GPU = "import os; os.environ['CUDA_VISIBLE_DEVICES'] = 'GPU-00000000-0000-0000-0000-000000000000'"
ADDITION = {"setup": "x = torch.ones(8, device=device)", "stmt": "x + x", "budget": 0.05}


def test_the_gpu_and_the_build_of_torch_are_recognised():
    gpu = usable_device(0, False)
    assert gpu.capability >= (5, 0) and is_responding(gpu)
    server = RootServer(gpu, Runtime(), None, Account())
    try:
        server.wait_until_ready(lambda: None)
        assert server.torch.cuda and not lacks_kernels(server.torch, gpu.capability)
        assert lacks_kernels(server.torch, (3, 5))
    finally:
        server.close()


def test_cuptis_error_is_the_reason_that_busy_is_missing_and_its_log_is_not_output(gpu):
    job = gpu.run(ADDITION, ADDITION | {"setup": ADDITION["setup"] + TAKE_CUPTI})
    traced, refused = job["results"]
    assert (job["status"], job["attempt"]) == ("succeeded", 1) and ".cpp:" not in job["output"], job["output"]
    assert "busy" in traced["metrics"] and "wall" in refused["metrics"]
    assert "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED. Another tool" in refused["unmeasured"]["busy"]


def test_a_worker_takes_no_job_until_it_can_trace_and_exits_when_its_gpu_is_lost(tmp_path):
    fault = HostFault(tmp_path / "fault", TAKE_CUPTI)
    with (
        Service(tmp_path, "server") as server,
        Program(tmp_path, "worker", "--gpu=0", "--name=w", **fault.settings) as worker,
    ):
        job_id = server.submit(ADDITION)
        worker.wait_for_log("cannot measure.*MULTIPLE_SUBSCRIBERS")
        wait_for(lambda: "--allow-untraced" in server.job(job_id)["progress"]["message"], "the cause")
        assert run_cli("check-worker", "w", cwd=tmp_path).returncode == 1
        fault.set("")
        job = server.wait(job_id)
        assert job["attempt"] == 1 and "busy" in job["results"][0]["metrics"]

        fault.set(HIDE_THE_GPU)
        job_id = server.submit(ADDITION)
        assert worker.process.wait(60) == 1, worker.log()
        job = server.job(job_id)
        assert job["status"] == "queued" and "CUDA did not start" in job["progress"]["message"]
