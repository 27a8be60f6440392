# Hooks swap each layer's weights in and out by assigning `.data`, and one is read between calls.
# expect: error tensor-device-mismatch
# cause: offloaded-layer-bypassed
# exit: 1
# avoid: model(\[0\])?\.to\(
# remedy: insert-move
# fix: model[0].weight.T => {subject}.to({device})
import torch
from torch import nn

model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8)).requires_grad_(False)
on_host = {weight: weight.data for weight in model.parameters()}


def swap_in(layer, _):
    for weight in layer.parameters():
        weight.data = on_host[weight].to("cuda")


def swap_out(layer, *_):
    for weight in layer.parameters():
        weight.data = on_host[weight]  # ORIGIN


for layer in model:
    layer.register_forward_pre_hook(swap_in)
    layer.register_forward_hook(swap_out)
hidden = model(torch.ones(2, 8).to("cuda"))
scores = hidden @ model[0].weight.T  # SITE
