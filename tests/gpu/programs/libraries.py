"""Correct uses of a GPU that training leaves out. Each returns numbers that are the same in every run.

usage: libraries.py NAME
"""

import os
import sys
from pathlib import Path


def cupy():
    import cupy
    import cupyx

    double = cupy.RawKernel('extern "C" __global__ void twice(float* a) { a[threadIdx.x] *= 2; }', "twice")
    pinned = cupyx.empty_pinned(64, "float32")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        values = cupy.arange(64, dtype="float32")
        double((1,), (64,), (values,))
        square = values.reshape(8, 8)
        solved = cupy.linalg.solve(square @ square.T + cupy.eye(8, dtype="float32"), square)
        abs(cupy.fft.fft(solved)).ravel().get(out=pinned, blocking=False)
        stream.synchronize()
    return pinned.sum()


def numba():
    import numpy
    from numba import cuda

    @cuda.jit
    def add(values, more):
        values[cuda.grid(1)] += more[0]

    stream, host = cuda.stream(), numpy.arange(1, 9, dtype="float32")
    values = cuda.to_device(host, stream)
    add[1, 8, stream](values, cuda.to_device(host, stream))
    stream.synchronize()
    return values.copy_to_host().sum()


def jax():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax
    from jax import numpy

    def loss(kernel, images):
        hidden = jax.lax.conv(images, kernel, (1, 1), "SAME").reshape(64, 64)
        return (hidden @ hidden).sum()

    gradient = jax.jit(jax.grad(loss))
    kernel, images = numpy.ones((4, 4, 3, 3)), numpy.ones((4, 4, 16, 16))
    return jax.default_backend(), [int(gradient(kernel, images).max()) for _ in range(4)]


def attention():
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    torch.manual_seed(0)
    sums = []
    for backend in (SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION):
        heads = torch.randn(3, 1, 2, 128, 64, device="cuda", dtype=torch.float16, requires_grad=True)
        with sdpa_kernel(backend):
            result = torch.nn.functional.scaled_dot_product_attention(*heads, is_causal=True).float().sum()
        result.backward()
        sums.append(result.item())
    return sums


def profiler():
    """CUPTI, like the shim, stands between a program and the driver."""
    import torch

    values = torch.ones(64, 64, device="cuda")
    with torch.profiler.profile() as profile:
        total = (values @ values).relu().sum().item()
    return total, sum(event.device_type.name == "CUDA" for event in profile.events())


def prefetch():
    import torch

    batches = torch.utils.data.DataLoader(torch.arange(4096.0).view(64, 64), 4, num_workers=2, pin_memory=True)
    side, total = torch.cuda.Stream(), torch.zeros((), device="cuda", dtype=torch.float64)
    for batch in batches:
        with torch.cuda.stream(side):
            uploaded = batch.cuda(non_blocking=True)
        torch.cuda.current_stream().wait_stream(side)
        uploaded.record_stream(torch.cuda.current_stream())
        total += uploaded.sum()
    downloaded, done = total.to("cpu", non_blocking=True), torch.cuda.Event()
    done.record()
    while not done.query():
        pass
    return downloaded.item()


def increment(_, shared):
    shared.add_(1).sum().item()


def shared_tensor():
    import torch

    shared = torch.zeros(64, device="cuda")
    torch.cuda.synchronize()
    torch.multiprocessing.spawn(increment, (shared,))
    return shared.sum().item()


def compiled_graphs():
    import torch

    torch.manual_seed(0)
    model = torch.compile(torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU()).cuda(), mode="reduce-overhead")
    with torch.no_grad():
        return [model(torch.full((8, 64), float(step), device="cuda")).sum().item() for step in range(4)]


if __name__ == "__main__":
    Path("answer.txt").write_text(repr(globals()[sys.argv[1].replace("-", "_")]()))
