"""Samples from a Stable Diffusion pipeline under each of diffusers' three kinds of offloading."""

import torch
from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from diffusers.hooks import apply_group_offloading


def build():
    torch.manual_seed(0)
    sizes = {"block_out_channels": (8,), "norm_num_groups": 2, "layers_per_block": 1}
    blocks = {"down_block_types": ("CrossAttnDownBlock2D",), "up_block_types": ("CrossAttnUpBlock2D",)}
    unet = UNet2DConditionModel(sample_size=8, cross_attention_dim=8, attention_head_dim=2, **blocks, **sizes)
    scheduler = DDIMScheduler(steps_offset=1, clip_sample=False)
    return StableDiffusionPipeline(AutoencoderKL(**sizes), None, None, unet, scheduler, None, None, None, False)


by_model, by_layer, by_group = build(), build(), build()
by_model.enable_model_cpu_offload()
by_layer.enable_sequential_cpu_offload()
for part in (by_group.unet, by_group.vae):
    apply_group_offloading(part, torch.device("cuda"), offload_type="leaf_level", use_stream=True)

text = torch.randn(1, 3, 8).cuda()
for pipeline in (by_model, by_layer, by_group):
    image = pipeline(prompt_embeds=text, guidance_scale=1, num_inference_steps=2, output_type="pt").images
    print("loss", image.square().mean().item())

# Blends a correction into one weight, as the loader of an adapter does.
with torch.no_grad():
    weight = by_model.unet.conv_in.weight
    correction = torch.randn(weight.shape, device="cuda")
    weight.add_(correction.to(weight.device), alpha=0.1)
for pipeline in (by_model, by_layer, by_group):
    assert pipeline.unet.conv_in.weight.device.type != "cuda"
print("loss", weight.square().mean().item())
