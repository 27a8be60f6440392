# A block's hook brings it its input, but the skip connection stays behind. Another split would cut elsewhere.
# expect: error tensor-device-mismatch
# cause: split-without-handover
# gpus: 2
# exit: 1
# avoid: "cuda
# remedy: insert-move
# fix: self.blocks[1](x) * x => {subject}.to({device}) * x
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Linear(4, 4) for _ in range(2))

    def forward(self, x):
        x = self.blocks[0](x)
        return self.blocks[1](x) * x  # SITE


model = Net()
model.blocks[0].to("cuda:0")
model.blocks[1].to("cuda:1")
for block in model.blocks:
    block.register_forward_pre_hook(lambda block, given: given[0].to(block.weight.device))
print(model(torch.ones(2, 4)).tolist())
