# expect: error tensor-device-mismatch
# cause: layer-hidden-in-callable
# exit: 1
# hint: attribute of its own
# remedy: rewrite
# fix: self.cached = => self.layer, self.cached = layer,
import functools

import torch
from torch import nn


class Memo(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.cached = functools.lru_cache(maxsize=2)(layer)  # ORIGIN

    def forward(self, x):
        return self.cached(x)  # SITE


class Encoder(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(2, 2))


memo = Memo(Encoder()).cuda()
memo(torch.ones(1, 2).cuda())
