# The cache's key lacks the device, so the line that follows its input does not run again.
# expect: error tensor-device-mismatch
# cause: fixed-device
# gpus: 2
# exit: 1
# avoid: device=x\.device
# remedy: insert-move
# fix: x + TABLES[8] => x + {subject}.to({device})
import torch

TABLES = {}


def add_positions(x):
    if 8 not in TABLES:
        TABLES[8] = torch.arange(8, device=x.device)  # ORIGIN
    return x + TABLES[8]  # SITE


first = add_positions(torch.ones(2, 8, device="cuda:0"))
second = add_positions(torch.ones(2, 8, device="cuda:1"))
