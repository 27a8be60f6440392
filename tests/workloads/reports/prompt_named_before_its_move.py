# A second name for the prompt is taken before the prompt is moved, and is later joined to the new tokens.
# expect: error tensor-device-mismatch
# exit: 1
# culprit: original|prompt
# fix: torch.cat([original, => torch.cat([prompt,
import torch
from torch import nn


@torch.no_grad()
def generate(model, prompt):
    original = prompt  # ORIGIN
    prompt = prompt.to(model[0].weight.device)
    sampled = []
    for _ in range(2):
        sampled.append(model(torch.cat([prompt, *sampled], 1))[:, -1:].argmax(-1))
    return torch.cat([original, *sampled], 1)


model = nn.Sequential(nn.Embedding(16, 8), nn.Linear(8, 16)).cuda()
text = generate(model, torch.tensor([[1, 2, 3]]))  # ORIGIN
