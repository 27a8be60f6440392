# Assigning new values to `.data` is no offloading: it takes the weight to the CPU by accident.
# expect: error tensor-device-mismatch
# cause: data-replaced
# exit: 1
# hint: \.data\.copy_
# remedy: rewrite
# fix: weight.data = values[name] => weight.data.copy_(values[name])
import torch

layer = torch.nn.Linear(8, 8).cuda()
values = {"weight": torch.eye(8), "bias": torch.ones(8)}
for name, weight in layer.named_parameters():
    weight.data = values[name]  # ORIGIN
result = layer(torch.ones(2, 8).cuda())  # SITE
