# The loss is built where it is called, so it has no name, and its class weights are on the CPU.
# expect: error tensor-device-mismatch
# cause: module-never-moved
# exit: 1
# culprit: CrossEntropyLoss\.weight
# hint: CrossEntropyLoss\(\.\.\.\)\.to\(
# remedy: insert-move
# fix: =class_weights) => =class_weights).to({device})
import torch
from torch import nn

class_weights = torch.tensor([0.2, 0.3, 0.5])  # ORIGIN


def loss_of(scores, labels):
    return nn.CrossEntropyLoss(weight=class_weights)(scores, labels)  # SITE


loss = loss_of(torch.randn(4, 3).cuda(), torch.zeros(4, dtype=torch.long).cuda())
