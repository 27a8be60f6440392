# A copy that goes to the CPU as it is made is meant to stay there.
# expect: error tensor-device-mismatch
# cause: kept-on-cpu
# exit: 1
# remedy: insert-move
# fix: lerp_(live, => lerp_(live.to({device}),
import copy

import torch

model = torch.nn.Linear(8, 8).cuda().requires_grad_(False)
average = copy.deepcopy(model).cpu()  # ORIGIN
for kept, live in zip(average.parameters(), model.parameters()):
    kept.lerp_(live, 0.1)  # SITE
