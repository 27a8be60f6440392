# The loss of a split model ends on the last GPU. The labels are brought there, and the count of tokens is not.
# expect: error tensor-device-mismatch
# exit: 1
# culprit: count
# fix: total / count => total / count.to(total.device)
import torch
from torch import nn


def causal_loss(logits, labels, count):
    labels = labels.to(logits.device)
    total = nn.functional.cross_entropy(logits, labels, reduction="sum")
    return total / count


class Split(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(16, 8).to("cuda:0"), nn.Linear(8, 16).to("cuda:1")

    def forward(self, tokens, count):
        return causal_loss(self.head(self.embed(tokens).to("cuda:1")), tokens, count)


model, tokens = Split(), torch.arange(12)
count = tokens.ne(0).sum().to("cuda:0")  # ORIGIN
model(tokens.to("cuda:0"), count).backward()
assert model.head.weight.grad.device.index == 1
