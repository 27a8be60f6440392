# A noise schedule is a plain object on the CPU, and is indexed with timesteps that were drawn on the GPU.
# expect: error tensor-device-mismatch
# exit: 1
# culprit: kept|steps
# fix: self.kept[steps] => self.kept[steps.cpu()]
import torch


class Schedule:
    def __init__(self, count):
        self.betas = torch.linspace(1e-4, 0.02, count)  # ORIGIN
        self.kept = (1 - self.betas).cumprod(0)

    def add_noise(self, images, steps):
        kept = self.kept[steps].to(images.device)[:, None]
        return kept.sqrt() * images + (1 - kept).sqrt() * torch.randn_like(images)


schedule = Schedule(100)
images = torch.rand(4, 8).cuda()
steps = torch.randint(100, (4,), device=images.device)  # ORIGIN
noisy = schedule.add_noise(images, steps)
