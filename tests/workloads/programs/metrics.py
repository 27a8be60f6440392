"""Scores a classifier with torchmetrics. One metric keeps what it has seen on the CPU, to save GPU memory."""

import torch
from torchmetrics import MetricCollection
from torchmetrics.classification import MulticlassAUROC, MulticlassConfusionMatrix, MulticlassF1Score

torch.manual_seed(0)
model = torch.nn.Linear(8, 3).cuda()
counts = MetricCollection([MulticlassF1Score(3), MulticlassConfusionMatrix(3)]).cuda()
area = MulticlassAUROC(3, compute_on_cpu=True).cuda()
for _ in range(3):
    inputs, labels = torch.randn(16, 8).cuda(), torch.randint(3, (16,)).cuda()
    logits = model(inputs).detach()
    counts.update(logits, labels)
    area.update(logits, labels)
assert counts.compute()["MulticlassConfusionMatrix"].sum() == 48 and area.preds[0].device.type == "cpu"
print("loss", 1 - area.compute().item())
