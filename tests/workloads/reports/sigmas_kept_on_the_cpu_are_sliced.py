# A scheduler keeps its sigmas on the CPU, where single ones mix with anything. One path takes a slice of them.
# expect: error tensor-device-mismatch
# exit: 1
# culprit: sigma
# fix: sigmas.to("cpu") => sigmas.to(device)
import torch


class Scheduler:
    def set_timesteps(self, count, device):
        sigmas = torch.linspace(1, 0.1, count)
        self.timesteps = (sigmas * 1000).long().to(device)
        self.sigmas = sigmas.to("cpu")  # ORIGIN

    def clean_sample(self, sample, noise, step):
        sigma = self.sigmas[step : step + 1]
        return sample - sigma * noise


scheduler, latents = Scheduler(), torch.randn(2, 8).cuda()
scheduler.set_timesteps(4, latents.device)
for step in range(2):
    latents = scheduler.clean_sample(latents, latents.tanh(), step)
