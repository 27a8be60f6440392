# Whichever device the cached function chose, one of its callers would be on the other.
# gpus: 2
# expect: error tensor-device-mismatch
# cause: sent-to-current-gpu
# exit: 1
# avoid: set_device|right device
# remedy: insert-move
# fix: * causal_mask(4) => * causal_mask(4).to({device})
import functools

import torch


@functools.lru_cache(maxsize=None)
def causal_mask(size):
    return torch.ones(size, size, device="cuda").tril()


def attend(scores):
    return scores * causal_mask(4)  # SITE


first = attend(torch.ones(4, 4, device="cuda:0"))
second = attend(first.to("cuda:1"))
