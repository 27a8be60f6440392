"""For each line of input, runs three training steps and prints the fastest in milliseconds.

usage: training_step.py WORKLOAD [EXTRA_FRAMES [TOOL]]
"""

import contextlib
import itertools
import os
import sys
import tempfile
import time

import torch
from torch import nn
from torch.nn import functional


def host_bound():
    """Many tiny operators, with no GPU time to hide behind."""
    layers = [nn.TransformerEncoderLayer(64, 4, 128, batch_first=True) for _ in range(4)]
    model = nn.Sequential(nn.Embedding(100, 64), *layers, nn.Linear(64, 100)).cuda()
    tokens = torch.randint(100, (4, 16)).cuda()
    return model, lambda: functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())


def expandable():
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    return host_bound()


def distributed():
    """The second rank follows the first through the collectives, until the first ends."""
    store = f"file://{tempfile.mkdtemp()}/store"
    rank = int(os.fork() == 0)
    if rank:
        sys.stdin, sys.stdout = itertools.count(), open(os.devnull, "w")
    torch.cuda.set_device(rank)
    torch.distributed.init_process_group("nccl", store, rank=rank, world_size=2)
    model, _ = host_bound()
    wrapped, tokens = nn.parallel.DistributedDataParallel(model), torch.randint(100, (4, 16)).cuda()
    return model, lambda: functional.cross_entropy(wrapped(tokens).flatten(0, 1), tokens.flatten())


def resnet50():
    import torchvision

    model = torchvision.models.resnet50().cuda()
    images, labels = torch.randn(8, 3, 224, 224).cuda(), torch.randint(1000, (8,)).cuda()
    return model, lambda: functional.cross_entropy(model(images), labels)


def gpt2():
    import transformers

    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False)).cuda()
    tokens = torch.randint(1000, (2, 128)).cuda()
    return model, lambda: model(tokens, labels=tokens).loss


def other_tool(name):
    if name == "memory-history":
        torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)
    elif name == "cuda-sanitizer":
        from torch.cuda import _sanitizer

        _sanitizer.enable_cuda_sanitizer()
    elif name == "dispatch-mode":
        from torch.utils._python_dispatch import TorchDispatchMode

        class Empty(TorchDispatchMode):
            def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
                return operator(*arguments, **(keywords or {}))

        return Empty()
    return contextlib.nullcontext()


def serve(frames, model, loss):
    if frames:
        return serve(frames - 1, model, loss)
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        start = time.perf_counter()
        loss().backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    for _ in sys.stdin:
        print(min(step(), step(), step()) * 1e3, flush=True)


workload, frames, tool = (*sys.argv[1:], *("0", "")[len(sys.argv) - 2 :])
with other_tool(tool):
    serve(int(frames), *globals()[workload]())
