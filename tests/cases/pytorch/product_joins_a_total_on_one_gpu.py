# Nothing tells the two factors apart, but the total that takes their product is on one of their GPUs.
# gpus: 2
# expect: error tensor-device-mismatch
# exit: 1
# culprit: change
# remedy: insert-move
# fix: += change * => += change.to({device}) *
import torch

mask = torch.ones(3).to("cuda:0") * 2
totals = [torch.zeros_like(mask)]
change = torch.ones(3).to("cuda:1") * 3
totals[0] += change * mask  # SITE
