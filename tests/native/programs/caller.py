"""Calls a library's kernel in the way that the second argument names. With `fixed`, ctypes passes it the stream."""

import ctypes
import sys

import torch

path, way = sys.argv[1:3]
torch.ops.load_library(path)


def twice(source, target):
    if hasattr(torch.ops.native, "twice"):
        return torch.ops.native.twice(source, target)
    stream = torch.cuda.current_stream(source.device).cuda_stream if "fixed" in sys.argv else 0
    ctypes.CDLL(path).launch_in(*map(ctypes.c_void_p, (source.data_ptr(), target.data_ptr(), stream)))


torch.ones(1, device="cuda:0")
source, target = (torch.ones(8, device="cuda:1" if way == "other_gpu" else "cuda:0") for _ in range(2))
torch.cuda.synchronize()
if way == "other_gpu":
    twice(source, target)
elif way == "capture":
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        twice(source, target)
        target.add_(1)
else:
    with torch.cuda.stream(torch.cuda.Stream()):
        twice(source * 2 if way == "reads_early" else source, target)
        if way == "writes_late":
            target.sum()
    torch.cuda.synchronize()
