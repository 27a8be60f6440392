# A quantizer keeps a large model on the CPU, and lifts one part at a time. It lifts the embeddings, and not the module
# that gives the rotary angles.
# expect: error tensor-device-mismatch
# exit: 1
# culprit: frequencies
# hint: model\.rotary\.to\(
# fix: model.embed.to(device) => model.embed.to(device); model.rotary.to(device)
import torch
from torch import nn


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("frequencies", 0.5 ** torch.arange(8.0), persistent=False)  # ORIGIN

    def forward(self, positions):
        return (positions[:, None].float() @ self.frequencies[None]).cos()


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.rotary = nn.Embedding(16, 8), Rotary()
        self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(2))

    def first_inputs(self, tokens):
        return self.embed(tokens) * self.rotary(torch.arange(len(tokens), device=tokens.device))


@torch.no_grad()
def calibrate(model, tokens, device):
    model.embed.to(device)
    hidden = model.first_inputs(tokens.to(device))
    assert not model.layers[1].weight.is_cuda
    for layer in model.layers:
        hidden = layer.to(device)(hidden)
        layer.cpu()


calibrate(Model(), torch.arange(6), "cuda")
