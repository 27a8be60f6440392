"""GPU work that the shim did not see makes the check incomplete."""

import json
import subprocess

import pytest
from harness import CUDA, DEVGUARD, PROGRAMS, PYTHON, run, simulate

COUNTS_GPUS = "import ctypes; cuda = ctypes.CDLL('libcuda.so.1'); assert cuda.cuInit(0) == 0"
USES_GPU = f"{COUNTS_GPUS}; assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0) == 0"
WITHOUT_SHIM = ["env", "-u", "LD_PRELOAD"]
FALLS_BACK = """
#include <dlfcn.h>
int main(int count, char** words) {
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) == cudaSuccess) return 1;
  if (count > 1) reinterpret_cast<void (*)()>(dlsym(dlopen(words[1], RTLD_NOW), "work"))();
}
"""


@pytest.mark.foreign_host
@pytest.mark.parametrize(
    "before, code, options, status",
    [
        (WITHOUT_SHIM, USES_GPU, [], 2),
        (WITHOUT_SHIM, COUNTS_GPUS, [], 0),
        ([], USES_GPU, [], 0),
        ([], USES_GPU, ["--no-shim"], 0),
    ],
)
def test_a_simulated_gpu_used_without_the_shim(tmp_path, before, code, options, status):
    result = simulate(tmp_path, *before, PYTHON, "-c", code, options=options)
    assert result.status == status and ("used a GPU without the shim" in result.stderr) == bool(status), result.stderr


@pytest.mark.skipif(subprocess.run(["unshare", "-Urm", "true"]).returncode != 0, reason="needs a /dev of its own")
@pytest.mark.parametrize("use, status", [("mapped = mmap.mmap(device.fileno(), 1)", 2), ("pass", 0)])
def test_a_real_gpu_used_without_the_shim(tmp_path, use, status):
    """A plain file stands for the driver's, which a context maps and nvidia-smi only opens."""
    worker = f"import mmap, time; device = open('/dev/nvidia-uvm', 'r+'); {use}; time.sleep(2)"
    machine = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs dev /dev && echo > /dev/nvidia-uvm && exec "$@"', "sh"]
    result = run(*machine, "env", DEVGUARD, "--json", "-", *WITHOUT_SHIM, PYTHON, "-c", worker, cwd=tmp_path)
    assert (result.status, len(json.loads(result.stdout).get("gaps", []))) == (status, status // 2), result.stderr


def test_a_process_that_was_refused_cuda_must_do_other_gpu_work(tmp_path):
    (tmp_path / "app.cu").write_text(FALLS_BACK)
    (tmp_path / "work.cu").write_text('__global__ void idle() {}\nextern "C" void work() { idle<<<1, 1>>>(); }\n')
    for words in ("static -Xlinker -s app.cu -o app", "shared -shared -Xcompiler -fPIC work.cu -o work.so"):
        assert run(CUDA / "bin/nvcc", "-cudart", *words.split(), cwd=tmp_path).status == 0
    alone = simulate(tmp_path, "./app")
    assert alone.status == 2 and "CUDA was refused to app" in alone.report["gaps"][0], alone.stderr
    assert simulate(tmp_path, "./app", "./work.so").status == 0


@pytest.mark.parametrize("other_work, status", [("true", 2), ('"$0" pointer_of_other_device fine', 0)])
def test_a_pytorch_without_cuda_must_not_be_all_that_ran(tmp_path, other_work, status):
    (tmp_path / "torch.py").write_text("__version__ = '2.0+cpu'\nclass version: cuda = None")
    result = simulate(tmp_path, "sh", "-ec", f"\"$1\" -c 'import torch'; {other_work}", PROGRAMS / "rules", PYTHON)
    assert result.status == status and ("Incomplete: PyTorch 2.0+cpu" in result.stderr) == bool(status), result.stderr


@pytest.mark.parametrize("before, status", [(["env", "-i"], 2), (WITHOUT_SHIM, 0)])
def test_a_cuda_program_that_left_the_simulator_must_not_be_all_that_ran(tmp_path, before, status):
    runtime = min(CUDA.glob("lib*/libcudart.so.*"))
    result = simulate(tmp_path, *before, PYTHON, "-c", f"import ctypes, time; ctypes.CDLL('{runtime}'); time.sleep(2)")
    assert result.status == status and ("lost the simulated GPUs" in result.stderr) == bool(status), result.stderr
