# The error mentions devices, and tensors on two of them are at hand, but the test that raises it is not about those.
# expect: nothing
# exit: 1
import torch


def join(first, second, workers):
    if workers > 1:
        raise ValueError("All workers must be on the same device")
    return first.cpu() + second


join(torch.ones(3, device="cuda") * 2, torch.ones(3), 2)
