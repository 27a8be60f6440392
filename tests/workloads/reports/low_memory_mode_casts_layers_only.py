# To save memory a model stays on the CPU, and each layer uploads its weights as it is called. A position table is in no
# such layer.
# expect: error tensor-device-mismatch
# exit: 1
# culprit: table
# fix: self.table[: len(x)] => self.table[: len(x)].to(x.device)
import torch
from torch import nn


class UploadingLinear(nn.Linear):
    def forward(self, x):
        return nn.functional.linear(x, self.weight.to(x.device), self.bias.to(x.device))


class Motion(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.after = UploadingLinear(8, 8), UploadingLinear(8, 8)
        self.register_buffer("table", torch.arange(128.0).view(16, 8).sin())  # ORIGIN

    def forward(self, x):
        x = self.before(x)
        return self.after(x + self.table[: len(x)])


model = Motion()
with torch.no_grad():
    frames = model(torch.randn(4, 8).cuda())
assert not model.before.weight.is_cuda
