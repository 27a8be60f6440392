# A helper draws from a generator on the CPU and moves the result, but the default device takes the draw to the GPU.
# expect: error tensor-device-mismatch
# cause: default-device
# exit: 1
# remedy: insert-move
# fix: generator=generator) => generator=generator, device=generator.device)
import torch


def noise_like(x):
    generator = torch.Generator(device="cpu").manual_seed(0)
    return torch.randn(x.shape, generator=generator).to(device=x.device)  # SITE


torch.set_default_device("cuda")  # ORIGIN
noise = noise_like(torch.ones(4))
