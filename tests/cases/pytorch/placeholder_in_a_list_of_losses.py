# The only tensors at hand are in the list itself.
# expect: error tensor-device-mismatch
# exit: 1
# hint: losses\[0\]\.device
# remedy: insert-move
# fix: stack(losses) => stack([each.to({device}) for each in losses])
import torch


def placeholder():
    return torch.tensor(0.0)  # ORIGIN


def total(losses):
    return torch.stack(losses).sum()  # SITE


loss = total([torch.ones(3, device="cuda").sum(), placeholder()])
