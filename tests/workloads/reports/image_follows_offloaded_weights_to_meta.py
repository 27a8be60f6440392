# A pipeline takes its device from its weights, which sequential offloading keeps on the meta device.
# expect: error tensor-device-mismatch
# exit: 1
# culprit: image
# fix: image.to(self.device) => image.to(device)
import torch
from accelerate import cpu_offload
from torch import nn


class Inpainter:
    def __init__(self):
        self.encoder = cpu_offload(nn.Conv2d(3, 2, 1), torch.device("cuda"))

    @property
    def device(self):
        return next(self.encoder.parameters()).device

    @torch.no_grad()
    def __call__(self, image, device):
        noise = torch.randn(1, 2, 4, 4, device=device)
        image = image.to(self.device)  # ORIGIN
        return self.encoder(image) + noise


pipeline = Inpainter()
result = pipeline(torch.rand(1, 3, 4, 4), torch.device("cuda"))
assert result.is_cuda and pipeline.encoder.weight.is_meta
