# Offloading by blocks gives the layers outside every block to the hook of the whole model. `encode` is not `forward`,
# so that hook never runs.
# expect: error tensor-device-mismatch
# exit: 1
# culprit: entry\.(weight|bias)
# hint: offload_type="leaf_level"
# fix: offload_type="block_level", num_blocks_per_group=1 => offload_type="leaf_level"
import torch
from diffusers.hooks import apply_group_offloading
from torch import nn


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.entry, self.exit = nn.Conv2d(3, 4, 1), nn.Conv2d(4, 3, 1)  # ORIGIN
        self.blocks = nn.ModuleList(nn.Conv2d(4, 4, 1) for _ in range(2))

    def encode(self, image):
        hidden = self.entry(image)
        for block in self.blocks:
            hidden = block(hidden)
        return hidden

    def forward(self, image):
        return self.exit(self.encode(image))


vae = Autoencoder()
apply_group_offloading(vae, torch.device("cuda"), offload_type="block_level", num_blocks_per_group=1)  # ORIGIN
with torch.no_grad():
    latents = vae.encode(torch.rand(1, 3, 4, 4).cuda())
assert latents.shape[1] == 4 and not vae.entry.weight.is_cuda
