"""Checks of the simulator that need no framework. The first argument names the one to run."""

import ctypes
import os
import random
import sys
from ctypes import CDLL, byref, c_int, c_size_t, c_void_p

PTX = b".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry touch(.param .u64 memory) { ret; }\n"
GIB = 1 << 30

driver = CDLL("libcuda.so.1")
runtime = CDLL("libcudart.so.13")


def output(function, kind, *arguments):
    """What a call stores through its first argument."""
    value = kind()
    code = function(byref(value), *arguments)
    assert code == 0, (function, code)
    return value


def allocate(device, size=4096):
    assert runtime.cudaSetDevice(device) == 0
    return output(runtime.cudaMalloc, c_void_p, c_size_t(size))


def kernel():
    return output(driver.cuModuleGetFunction, c_void_p, output(driver.cuModuleLoadData, c_void_p, PTX), b"touch")


def launch(memory):
    arguments = (c_void_p * 1)(ctypes.addressof(memory))
    return driver.cuLaunchKernel(kernel(), 1, 1, 1, 1, 1, 1, 0, None, arguments, None)


def primary_is_active(device):
    active = c_int()
    assert driver.cuDevicePrimaryCtxGetState(device, byref(c_int()), byref(active)) == 0
    return bool(active.value)


def nvml_uuids():
    nvml = CDLL("libnvidia-ml.so.1")
    assert nvml.nvmlInit() == 0
    uuids = []
    for index in range(output(nvml.nvmlDeviceGetCount_v2, c_int).value):
        handle, text = c_void_p(), ctypes.create_string_buffer(96)
        assert nvml.nvmlDeviceGetHandleByIndex_v2(index, byref(handle)) == 0
        assert nvml.nvmlDeviceGetUUID(handle, text, 96) == 0
        uuids.append(text.value.decode())
    return uuids


def visible_devices():
    uuids = nvml_uuids()
    assert len(set(uuids)) == 16
    settings = {
        "3,1": [3, 1],
        "15, 0": [15, 0],
        "1,16,2": [1],
        "0,-1,2": [0],
        f"{uuids[5]},{uuids[2][:8]}": [5, 2],
        "GPU-": 100,
        "none": 100,
        "1,1": 101,
    }
    for setting, wanted in settings.items():
        if os.fork() == 0:
            os.environ["CUDA_VISIBLE_DEVICES"] = setting
            if not (seen := driver.cuInit(0)):
                ordinals = range(output(driver.cuDeviceGetCount, c_int).value)
                found = [bytes(output(driver.cuDeviceGetUuid_v2, ctypes.c_char * 16, i)).hex() for i in ordinals]
                seen = [[uuid[4:].replace("-", "") for uuid in uuids].index(uuid) for uuid in found]
            os._exit(seen != wanted or nvml_uuids() != uuids)
        assert os.wait()[1] == 0, setting


def small_machine_without_peers():
    assert output(runtime.cudaDeviceGetAttribute, c_int, 75, 0).value == 9
    assert output(runtime.cudaDeviceGetAttribute, c_int, 88, 0).value == 1
    assert output(runtime.cudaDeviceCanAccessPeer, c_int, 0, 1).value == 0
    assert runtime.cudaDeviceEnablePeerAccess(1, 0) == 217
    pool = output(runtime.cudaDeviceGetDefaultMemPool, c_void_p, 1)
    assert runtime.cudaMemPoolSetAccess(pool, (c_int * 3)(1, 0, 3), c_size_t(1)) == 101
    held = allocate(0, GIB)
    assert runtime.cudaMalloc(byref(c_void_p()), c_size_t(1)) == 2
    allocate(1, GIB)
    assert runtime.cudaFree(held) == 0
    allocate(0, GIB)


def three_runtimes():
    old, middle = CDLL("libcudart.so.11.0"), CDLL("libcudart.so.12")
    assert [output(r.cudaRuntimeGetVersion, c_int).value // 1000 for r in (old, middle, runtime)] == [11, 12, 13]
    assert old.cudaSetDevice(1) == 0
    assert output(runtime.cudaGetDevice, c_int).value == 1 and not primary_is_active(1)
    memory = output(old.cudaMalloc, c_void_p, c_size_t(64))
    assert primary_is_active(1) and not primary_is_active(0)
    assert middle.cudaSetDevice(9) == 101
    old.__cudaRegisterTexture(*[None] * 7)  # As a library does when it loads.
    assert [r.cudaGetLastError() for r in (old, middle, runtime)] == [0, 101, 0]
    # Each structure ends where its header's does, and has the compute capability where its header has.
    layouts = [(old.cudaGetDeviceProperties, 728, 360), (middle.cudaGetDeviceProperties_v2, 1032, 360)]
    for function, size, major_at in [*layouts, (runtime.cudaGetDeviceProperties, 1008, 360)]:
        buffer = ctypes.create_string_buffer(b"\xff" * 2048)
        assert function(buffer, 0) == 0
        assert len(buffer.raw[:2048].rstrip(b"\xff")) == size and buffer.raw[major_at] == 8
    stream = output(runtime.cudaStreamCreate, c_void_p)
    batch = byref(memory), byref(c_void_p(memory.value + 8)), byref(c_size_t(8)), c_size_t(1), None, None, c_size_t(0)
    assert middle.cudaMemcpyBatchAsync(*batch, byref(c_size_t()), stream) == 0
    assert runtime.cudaMemcpyBatchAsync(*batch, stream) == 0


def allocations_keep_apart():
    generator = random.Random(1)
    live = {}
    for _ in range(1000):
        if live and generator.random() < 0.4:
            base = generator.choice(sorted(live))
            assert runtime.cudaFree(c_void_p(base)) == 0
            del live[base]
            continue
        device, size = generator.randrange(2), 1 << generator.randrange(8, 23)
        base = allocate(device, size).value
        assert ctypes.string_at(base, 1) == ctypes.string_at(base + size - 1, 1) == b"\0"
        ctypes.memset(base, 1, 1)
        live[base] = device, size
    host = [output(runtime.cudaMallocHost, c_void_p, c_size_t(4096)).value for _ in range(200)]
    owners = {base >> 21: "host" for base in host}
    end = 0
    for base, (device, size) in sorted(live.items()):
        assert base > end
        end = base + size
        assert all(owners.setdefault(block, device) == device for block in (base >> 21, end >> 21))


def pools_and_reserved_ranges_lie_low():
    start = 0x302000000
    assert allocate(0).value > 1 << 40
    first, large = (output(runtime.cudaMallocAsync, c_void_p, c_size_t(size), None) for size in (64, GIB))
    reserve = c_size_t(GIB), c_size_t(0), None, c_size_t(0)
    reserved = output(driver.cuMemAddressReserve, c_void_p, *reserve)
    assert start == first.value < large.value < reserved.value - GIB < start + GIB
    assert runtime.cudaFreeAsync(large, None) == 0
    assert output(driver.cuMemAddressReserve, c_void_p, *reserve).value == large.value


def only_runtime_13_takes_a_foreign_stream():
    assert runtime.cudaSetDevice(1) == 0
    library = output(driver.cuLibraryLoadData, c_void_p, PTX, None, None, 0, None, None, 0)
    touch = output(driver.cuLibraryGetKernel, c_void_p, library, b"touch")
    stream = output(runtime.cudaStreamCreate, c_void_p)
    memory = allocate(0)

    class Dim3(ctypes.Structure):
        _fields_ = [("sizes", c_int * 3)]

    one = Dim3((1, 1, 1))
    arguments = touch, one, one, (c_void_p * 1)(ctypes.addressof(memory)), c_size_t(0), stream
    codes = [CDLL(f"libcudart.so.{version}").cudaLaunchKernel(*arguments) for version in ("11.0", 12, 13)]
    assert codes == [400, 400, 0], codes


def named_functions_fail():
    assert launch(allocate(0)) == 0
    assert driver.cuFuncGetParamInfo(kernel(), c_size_t(0), byref(c_size_t()), None) == 801
    assert driver.cuFuncGetName(byref(c_void_p()), kernel()) == 0


def old_driver():
    assert output(driver.cuDriverGetVersion, c_int).value == 12020
    function = c_void_p()
    assert driver.cuGetProcAddress(b"cuFuncGetParamInfo", byref(function), 12040, c_size_t(0)) == 500
    assert launch(allocate(0)) == 0
    assert driver.cuFuncGetParamInfo(kernel(), c_size_t(0), byref(c_size_t()), None) == 801


def illegal_address():
    on_0, on_1 = allocate(0), allocate(1)
    assert [launch(on_1), runtime.cudaDeviceSynchronize(), launch(on_0), runtime.cudaGetLastError()] == [0] * 4
    assert runtime.cudaDeviceSynchronize() == 700
    assert runtime.cudaMalloc(byref(c_void_p()), c_size_t(1)) == 700
    assert [runtime.cudaGetLastError(), runtime.cudaGetLastError()] == [700, 700]


def host_runs_out():
    memory = allocate(0, 40 * GIB)
    assert runtime.cudaMemset(memory, 0, c_size_t(40 * GIB)) == 0
    assert runtime.cudaMemset(memory, 1, c_size_t(GIB)) == 2


def unmodelled_function():
    assert runtime.cudaMallocArray(byref(c_void_p()), None, c_size_t(1), c_size_t(1), 0) == 801
    assert runtime.cudaGetLastError() == 801


def reads_a_kernels_result():
    memory = allocate(0)
    assert launch(memory) == 0
    assert runtime.cudaMemcpy(byref(c_int()), memory, c_size_t(4), 2) == 0


def any_name_loads_the_stand_in():
    for name in [*sys.argv[2:], "libcudart.so", "/no/such/folder/libcudart.so.13.2.86"]:
        assert CDLL(name)._handle == runtime._handle, name
    assert CDLL("libcuda.so")._handle == driver._handle


globals()[sys.argv[1]]()
