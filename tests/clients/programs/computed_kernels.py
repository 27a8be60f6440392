"""Triton kernels, and another library's operator, compute in a dry run what they would on a GPU."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.language.extra.libdevice import tanh


@triton.jit
def centred(values):
    return values - tl.max(values, 0)


@triton.autotune([triton.Config({}, num_warps=warps) for warps in (1, 2)], key=[])
@triton.jit
def softmax(source, target, columns, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    places, mask = tl.program_id(0) * columns + offsets, offsets < columns
    powers = tl.exp(centred(tl.load(source + places, mask, other=-1e9)))
    tl.store(target + places, powers / tl.sum(powers, 0), mask)


x = torch.arange(15.0, device="cuda").view(3, 5).sin()
y = torch.empty_like(x)
# The second size is compiled after the interpreter has run.
for block in (8, 16):
    softmax[(3,)](x, y.zero_(), 5, BLOCK=block)
    torch.testing.assert_close(y, x.softmax(1))


@triton.jit
def typed(source, target, shift, rows, scale: tl.float64):
    """Numbers and counters are tensors here, as in a compiled kernel."""
    tl.static_assert(scale.dtype == tl.float64)
    for row in range(rows):
        places = row.to(tl.int64) * 4 + tl.arange(0, 4)
        values = tl.load(source + places)
        wide = (values * values - values).to(tl.float32)
        wide = tanh(wide) + libdevice.pow(wide, 2) + libdevice.float2int_rd(wide) + shift.to(tl.float32) * scale
        tl.store(target + places, wide + tl.max(values, 0))
        tl.atomic_add(source + 12 + places * 0, values)


narrow = torch.arange(-6, 7, device="cuda").bfloat16() / 4
rows, wide = narrow[:12].view(3, 4), torch.empty(3, 4, device="cuda")
inner = (rows * rows - rows).float()
wanted = inner.tanh() + inner**2 + inner.floor() + 1.5 + rows.amax(1, keepdim=True)
typed[(1,)](narrow, wide, 0.5, 3, 3.0)
torch.testing.assert_close(wide, wanted)
assert narrow[12] == 0

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    softmax[(3,)](x, y, 5, BLOCK=8)
x.mul_(2)
graph.replay()
torch.testing.assert_close(y, x.softmax(1))


def launch_only(x):
    """What this launch would write is not what the operator's CPU kernel gives."""
    softmax[(3,)](x, y, 5, BLOCK=8)
    return torch.empty_like(x)


library = torch.library.Library("outside", "DEF")
library.define("twice(Tensor x) -> Tensor")
library.impl("twice", lambda x: x * 2, "CPU")
library.impl("twice", launch_only, "CUDA")
torch.testing.assert_close(torch.ops.outside.twice(x), x * 2)

library.define("thrice(Tensor x) -> Tensor")
thrice = torch.ops.outside.thrice
library.impl("thrice", launch_only, "CUDA")
library.impl("thrice", lambda x: x * 3, "CompositeExplicitAutograd")
torch.testing.assert_close(thrice(x), x * 3)


def refuse(x):
    raise NotImplementedError("only for CUDA")


def increment(x):
    x.add_(1)


library.define("increment(Tensor(a!) x) -> ()")
library.impl("increment", increment, "CUDA")
library.impl("increment", refuse, "CompositeExplicitAutograd")
count = torch.zeros(1, device="cuda")
for _ in range(2):
    torch.ops.outside.increment(count)
assert count.item() == 2
