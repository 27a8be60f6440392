# An upscaler parks its model in RAM after each run. Only the run that builds the model puts it on the GPU.
# expect: error tensor-device-mismatch
# exit: 1
# culprit: weight|bias
# hint: back just before .*: model\.to\(frames\.device\)
# fix: model = CACHE["model"] => model = CACHE["model"].to(frames.device)
import torch
from torch import nn

CACHE = {}


@torch.no_grad()
def upscale(frames):
    if "model" not in CACHE:
        CACHE["model"] = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 16)).to(frames.device)
    model = CACHE["model"]
    result = model(frames)
    model.to("cpu")  # ORIGIN
    return result


for _ in range(2):
    video = upscale(torch.randn(2, 8).cuda())
assert not CACHE["model"][0].weight.is_cuda
