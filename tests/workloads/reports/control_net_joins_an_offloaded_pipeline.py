# A second pipeline reuses a denoiser that is offloaded already, and adds a control network that has no hook.
# expect: error tensor-device-mismatch
# exit: 1
# culprit: control\.(weight|bias)
# fix: control = nn.Conv2d(2, 2, 1) => control = cpu_offload_with_hook(nn.Conv2d(2, 2, 1), "cuda")[0]
import torch
from accelerate import cpu_offload_with_hook
from torch import nn


class Pipeline:
    def __init__(self, denoiser, control):
        self.denoiser, self.control = denoiser, control

    @torch.no_grad()
    def __call__(self):
        latents = torch.randn(1, 2, 4, 4, device=self.denoiser._hf_hook.execution_device)
        return self.denoiser(latents + self.control(latents))


denoiser, hook = cpu_offload_with_hook(nn.Conv2d(2, 2, 1), "cuda")
control = nn.Conv2d(2, 2, 1)  # ORIGIN
image = Pipeline(denoiser, control)()
hook.offload()
assert denoiser.weight.device.type == "cpu"
