"""Prints a digest of many small results, and how often their second round entered the dry run's Python."""

import hashlib
import sys

import torch
from torch.nn import functional

torch.manual_seed(0)
x, weight = torch.randn(3, 4).cuda(), torch.randn(4, 4).cuda().requires_grad_()
rows = torch.tensor([2, 0, 1]).cuda()


def plain():
    hidden = functional.layer_norm(functional.gelu(x @ weight, approximate="tanh"), [4]) * 0.5
    loss = functional.cross_entropy(torch.cat([hidden.t()[:3], x[:, 1:]], 1), rows) + hidden.max(1).values.sum()
    updated = [x.clone(), x.double().add_(torch.tensor(2.0))]
    torch._foreach_mul_(updated, 3)
    selected = x.clone().masked_fill_(x < 0, 0)
    selected[x > 1] = 5
    sized = [x.abs(), torch.neg(x, out=x.new_empty(0)), x[x > 0], x[x > 9], selected.nonzero(), selected]
    return [*sized, loss.item(), *torch.autograd.grad(loss, weight), *updated, x[rows], *x.aminmax(dim=1), x[:0] + 1]


def adapted(device):
    """Random operators, stand-ins and half precision."""
    noise = torch.randn(2, 3, 4, 4, device=device)
    narrow = torch.rand(4, 4, device=device, dtype=torch.bfloat16, requires_grad=True)
    blurred = functional.conv2d(noise, torch.rand(3, 1, 3, 3, device=device), groups=3)
    product = functional.dropout(narrow @ narrow, 0.5).softmax(1)
    return [noise, blurred, product, *torch.autograd.grad(product[0, 0], narrow), noise.bernoulli_(0.3)]


def awkward():
    """After `plain`, so that each operator's shortcut is in place."""
    complex_x, host = torch.complex(x, x + 1), torch.ones(2)
    torch._foreach_mul_([host, x.clone()], 3)
    results = [host, complex_x.conj() @ complex_x.t(), complex_x * 2j, x[x > 0], x[rows.cpu()], x.to("cuda:1") + 1]
    results += [x.half() @ weight.half(), x.to_sparse().to_dense(), x[:, :1].expand(3, 4) * x]
    for refused in (lambda: x @ x, lambda: x[rows + 1], lambda: rows.clone().add_(x[:, 0])):
        try:
            refused()
        except (RuntimeError, IndexError) as error:
            results.append(str(error))
    return results


in_python = []
results = plain()
sys.setprofile(lambda frame, event, _: in_python.append(event) if "devguard_dryrun" in frame.f_code.co_filename else 0)
with torch.autograd.set_multithreading_enabled(False):
    results += plain()
sys.setprofile(None)
results += awkward() + awkward() + plain() + adapted(0) + adapted(0) + adapted(1) + adapted(0)
print(hashlib.sha256(repr([each.tolist() if torch.is_tensor(each) else each for each in results]).encode()).hexdigest())
print(len(in_python))
