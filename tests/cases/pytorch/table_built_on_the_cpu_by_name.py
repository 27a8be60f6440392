# A large table is built on the CPU on purpose, so its indices have to come to it.
# expect: error tensor-device-mismatch
# cause: kept-on-cpu
# exit: 1
# hint: `model.table` with its inputs on the CPU, and move its result
# remedy: rewrite
# fix: self.table(tokens) => self.table(tokens.cpu()).to(tokens.device)
import torch
from torch import nn


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(100, 8, device="cpu")  # ORIGIN
        self.head = nn.Linear(8, 1).cuda()

    def forward(self, tokens):
        return self.head(self.table(tokens))  # SITE


model = Recommender()
result = model(torch.arange(4).cuda())
