# A constructor puts a plain attribute beside the data that it is given. The data is not what has to change.
# expect: error tensor-device-mismatch
# exit: 1
# remedy: insert-move
# fix: * self.scale => * self.scale.to({device})
import torch
from torch import nn


class Scaled(nn.Module):
    def __init__(self, data):
        super().__init__()
        self.norm = nn.LayerNorm(3).to("cuda")
        self.scale = torch.full((3,), 2.0).to(data)

    def forward(self, x):
        return self.norm(x) * self.scale  # SITE


data = torch.arange(6.0, dtype=torch.float64).view(2, 3)
model = Scaled(data)
scores = model(data.float().to("cuda"))
