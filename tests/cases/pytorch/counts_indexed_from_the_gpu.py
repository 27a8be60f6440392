# `+=` on items first reads them. A copy of the counts would take the sum, so the indices have to come to the CPU.
# expect: error tensor-device-mismatch
# cause: made-without-device
# exit: 1
# culprit: ^counts
# avoid: (counts|\(1\))\.to\(
# remedy: insert-move
# fix: counts[labels] => counts[labels.to({device})]
import torch

labels = torch.tensor([0, 2]).cuda()
counts = torch.zeros(3)  # ORIGIN
counts[labels] += 1  # SITE
total = counts.numpy().sum()
