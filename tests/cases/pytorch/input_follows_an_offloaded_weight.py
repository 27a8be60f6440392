# A hook of the kind that accelerate installs keeps the weight on the meta device, and the input is sent after it.
# expect: error tensor-device-mismatch
# cause: follows-offloaded-weight
# exit: 1
# hint: ^Move it to the right device instead: \.to\(device\)
from types import SimpleNamespace

import torch

device = torch.device("cuda")
layer = torch.nn.Linear(8, 8, device="meta")
layer._hf_hook = SimpleNamespace(offload=True)
image = torch.ones(8)
image = image.to(layer.weight.device)  # ORIGIN
result = image + torch.ones(8, device=device)  # SITE
