"""A loop whose last step has the bug that the argument names."""

import sys

import torch

bug = sys.argv[1]
weight = torch.ones(1 << 18).cuda()
for step in range(30):
    is_last = step == 29
    batch = torch.ones(1 << 18)  # batch
    x = batch if is_last and bug == "unmoved" else batch.cuda()
    for _ in range(500):
        x = x.add(weight).add(weight)
    if is_last and bug == "numpy":
        x.numpy()
    if is_last and bug == "new_code":
        mask = torch.ones(1 << 18)  # mask
        weight.neg() * mask
    if is_last and bug == "second_gpu":
        torch.ones(1 << 18, device="cuda:1") * x
    if is_last and bug == "peak":
        kept = [x.add(1) for _ in range(20)]
if bug == "backward":
    layer = torch.nn.Linear(4, 4).cuda()
    for step in range(30):
        hidden = layer(layer(torch.ones(4).cuda()))
        for _ in range(1000):
            weight.add(1)
        loss = hidden.sum()
        if step == 29:
            layer.cpu()  # moved
        loss.backward()
print(torch.cuda.max_memory_allocated())
