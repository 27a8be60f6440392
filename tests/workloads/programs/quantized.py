"""Runs layers that torchao has quantized to int8, and keeps each on the GPU only while it is called."""

import torch
from torchao.quantization import Int8WeightOnlyConfig, quantize_


def send(layer, device):
    for weight in layer.parameters():
        torch.utils.swap_tensors(weight, torch.nn.Parameter(weight.to(device), requires_grad=False))


torch.manual_seed(0)
model = torch.nn.Sequential(*[torch.nn.Linear(32, 32, bias=False) for _ in range(3)]).requires_grad_(False)
quantize_(model, Int8WeightOnlyConfig())
for layer in model:
    layer.register_forward_pre_hook(lambda layer, _: send(layer, "cuda"))
    layer.register_forward_hook(lambda layer, *_: send(layer, "cpu"))
inputs = torch.randn(4, 32).cuda()
for _ in range(2):
    loss = model(inputs).square().mean()
assert {weight.dequantize().device.type for weight in model.parameters()} == {"cpu"}
print("loss", loss.item())
