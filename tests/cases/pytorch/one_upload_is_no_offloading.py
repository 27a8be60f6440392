# The model uploads one parameter in forward, and takes a device that defaults to the CPU. It was simply never moved.
# expect: error tensor-device-mismatch
# cause: module-never-moved
# exit: 1
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self, device="cpu"):
        super().__init__()
        self.position = nn.Parameter(torch.ones(8))
        self.head = nn.Linear(8, 8, device=device)

    def forward(self, x):
        return self.head(x + self.position.to(x.device))  # SITE


model = Net()
model(torch.ones(2, 8).cuda())
