# Generation keeps its tokens where the prompt is, and the head of a split model is on another GPU.
# expect: error tensor-device-mismatch
# exit: 1
# culprit: chosen|logits
# fix: model(tokens)[:, -1] => model(tokens)[:, -1].to(tokens.device)
import torch
from torch import nn


class Split(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(16, 8).to("cuda:0")
        self.head = nn.Linear(8, 16).to("cuda:1")  # ORIGIN

    def forward(self, tokens):
        return self.head(self.embed(tokens).to(self.head.weight.device))  # ORIGIN


@torch.no_grad()
def generate(model, tokens):
    running = torch.ones(len(tokens), dtype=torch.long, device=tokens.device)
    for _ in range(3):
        logits = model(tokens)[:, -1]  # ORIGIN
        chosen = logits.argmax(-1)  # ORIGIN
        chosen = chosen * running
        tokens = torch.cat([tokens, chosen[:, None]], 1)
        running = running & (chosen != 15)
    return tokens


model = Split()
text = generate(model, torch.tensor([[1, 2], [3, 4]]).to(next(model.parameters()).device))
assert model.head.weight.device.index == 1
