# Indexing with a list uploads it, with no tensor in sight.
# expect: error tensor-device-mismatch
# cause: copy-during-capture
# exit: 1
# hint: on the GPU once, before the capture
import torch

x = torch.ones(2, 8).cuda()
with torch.cuda.graph(torch.cuda.CUDAGraph()):
    picked = x[:, [0, 2]]  # SITE
