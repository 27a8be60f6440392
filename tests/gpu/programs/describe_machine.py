"""Prints what the kit must know about this machine as JSON, or says why the kit cannot run."""

import ctypes
import importlib.metadata
import importlib.util
import json
import os
import platform
import sys
from pathlib import Path

CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS = 88
PACKAGES = (
    "accelerate cupy diffusers jax lightning numba peft torchao torchdiffeq torchmetrics torchvision transformers"
)
NO_GPU = "CUDA finds no GPU here ({}). --rehearse needs none."


def ask(name: str, *arguments: object, kind: type = ctypes.c_int) -> int:
    """For the driver's functions that put their answer where the first argument points."""
    answer = kind()
    if status := getattr(driver, name)(ctypes.byref(answer), *arguments):
        sys.exit(f"{name} gave error {status}")
    return answer.value


def first_address(name: str, *stream: None) -> str:
    address = ctypes.c_uint64()
    status = getattr(driver, name)(ctypes.byref(address), ctypes.c_size_t(4096), *stream)
    return f"error {status}" if status else hex(address.value)


try:
    driver = ctypes.CDLL("libcuda.so.1")
except OSError as problem:
    sys.exit(NO_GPU.format(problem))
if status := driver.cuInit(0):
    sys.exit(NO_GPU.format(f"cuInit gave error {status}"))
version = ask("cuDriverGetVersion")
if version < 13000:
    sys.exit(f"the kit needs a driver for CUDA 13, and this one is for CUDA {version // 1000}")
if not importlib.util.find_spec("torch"):
    sys.exit(f"{sys.executable} has no PyTorch. Name a Python that has with --python.")

model = ctypes.create_string_buffer(256)
driver.cuDeviceGetName(model, len(model), 0)
driver.cuCtxSetCurrent(ctypes.c_void_p(ask("cuDevicePrimaryCtxRetain", 0, kind=ctypes.c_void_p)))
facts = {
    "simulated": "DEVGUARD_SIMULATED" in os.environ,
    "gpus": ask("cuDeviceGetCount"),
    "model": model.value.decode(),
    "hmm": bool(ask("cuDeviceGetAttribute", CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 0)),
    "driver": f"CUDA {version // 1000}.{version % 1000 // 10}",
    "memory_at": first_address("cuMemAlloc_v2"),
    "pool_at": first_address("cuMemAllocAsync", None),
    "system": platform.platform(),
    "python": platform.python_version(),
    "pytorch": importlib.metadata.version("torch"),
    "packages": [name for name in PACKAGES.split() if importlib.util.find_spec(name)],
    "libraries": [str(folder) for place in sys.path for folder in sorted(Path(place).glob("nvidia/*/lib"))],
}
print(json.dumps(facts))
