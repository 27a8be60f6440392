# The numbers are drawn by a generator of the CPU, so the tensor that they fill has to be made there.
# expect: error tensor-device-mismatch
# cause: made-without-device
# exit: 1
# avoid: device=
# remedy: insert-move
# fix: =generator) => =generator).to({device})
import torch

generator = torch.Generator().manual_seed(1)
x = torch.zeros(3).cuda()
noisy = x + torch.empty(3).normal_(generator=generator)  # SITE ORIGIN
