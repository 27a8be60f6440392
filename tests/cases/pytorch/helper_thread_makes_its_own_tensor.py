# Both tensors were sent to the current GPU, but only the main thread has chosen one.
# gpus: 2
# expect: error tensor-device-mismatch
# cause: sent-to-current-gpu
# exit: 1
# avoid: "cuda:1"
from concurrent.futures import ThreadPoolExecutor

import torch

torch.cuda.set_device(1)
weights = torch.ones(3, device="cuda")


def score():
    ones = torch.ones(3).cuda()  # ORIGIN
    return weights * ones  # SITE


ThreadPoolExecutor(1).submit(score).result()
