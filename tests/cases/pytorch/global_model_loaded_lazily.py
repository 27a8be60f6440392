# A function replaces a global's placeholder with a model, and does not move that.
# expect: error tensor-device-mismatch
# cause: module-never-moved
# exit: 1
# culprit: ^_model\.weight
# hint: _model\.to\(x\.device\)
# remedy: insert-move
# fix: nn.Linear(3, 2) => nn.Linear(3, 2).to({device})
import torch
from torch import nn

_model = None


def predict(x):
    global _model
    if _model is None:
        _model = nn.Linear(3, 2)  # ORIGIN
    return _model(x)  # SITE


scores = predict(torch.randn(4, 3).cuda())
