# Another caller gets a number, which cannot be a buffer and has no .to().
# expect: error tensor-device-mismatch
# cause: plain-attribute
# exit: 1
# hint: if it is a tensor
# avoid: register_buffer
# remedy: insert-move
# fix: x * self.gain => x * (self.gain.to({device}) if torch.is_tensor(self.gain) else self.gain)
import torch
from torch import nn


class Gain(nn.Linear):
    def __init__(self, per_channel):
        super().__init__(3, 3)
        self.gain = torch.arange(3.0) if per_channel else 2.0  # ORIGIN

    def forward(self, x):
        return x * self.gain  # SITE


results = [Gain(per_channel).cuda()(torch.ones(3).cuda()) for per_channel in (True, False)]
