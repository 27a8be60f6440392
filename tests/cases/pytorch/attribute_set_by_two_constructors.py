# The base class has given the module that name already, so it cannot be registered where the tensor is made.
# expect: error tensor-device-mismatch
# cause: plain-attribute
# exit: 1
# hint: in place of the assignment that runs first
# remedy: register
# fix: self.scale = None => self.register_buffer("{subject}", None, persistent=False)
# remedy: insert-move
# fix: y * self.scale => y * self.scale.to({device})
import torch
from torch import nn


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = None
        self.layer = nn.Linear(3, 3)

    def forward(self, x):
        y = self.layer(x)
        return y if self.scale is None else y * self.scale  # SITE


class Scaled(Plain):
    def __init__(self):
        super().__init__()
        self.scale = torch.tensor([1.0, 2.0, 3.0])  # ORIGIN


result = Scaled().cuda()(torch.ones(3).cuda())
