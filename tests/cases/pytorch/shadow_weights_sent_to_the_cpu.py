# Copies of the weights are sent to the CPU to save memory, and are updated there.
# expect: error tensor-device-mismatch
# cause: fixed-device
# exit: 1
# avoid: right device
# remedy: insert-move
# fix: add_(live, => add_(live.to({device}),
import torch

model = torch.nn.Linear(3, 3).cuda()
shadow = {name: weight.to("cpu").clone() for name, weight in model.state_dict().items()}  # ORIGIN
for name, live in model.state_dict().items():
    shadow[name].add_(live, alpha=0.1)  # SITE
