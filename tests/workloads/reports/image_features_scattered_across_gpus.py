# The vision tower and the word embeddings are on different GPUs, and one's output is written into the other's.
# expect: error tensor-device-mismatch
# exit: 1
# culprit: features
# fix: index, features) => index, features.to(words.device))
import torch
from accelerate import dispatch_model
from torch import nn


class Chat(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.vision, self.head = nn.Embedding(16, 8), nn.Linear(4, 8), nn.Linear(8, 16)

    def forward(self, tokens, patches):
        words = self.embed(tokens)
        features = self.vision(patches)  # ORIGIN
        index = torch.arange(len(features), device=words.device)[:, None].repeat(1, 8)
        words.scatter_(0, index, features)
        return self.head(words)


model = dispatch_model(Chat(), {"embed": 0, "vision": 1, "head": 1})  # ORIGIN
with torch.no_grad():
    logits = model(torch.arange(6).cuda(), torch.randn(2, 4).cuda())
assert model.vision.weight.device.index == 1 and model.embed.weight.device.index == 0
