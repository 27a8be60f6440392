# expect: error tensor-device-mismatch
# cause: device-frozen-by-export
# exit: 1
# hint: move_to_device_pass
import torch


class Widen(torch.nn.Module):
    def forward(self, x):
        return x.to(torch.float64) * 2


module = torch.export.export(Widen(), (torch.ones(8),)).module().cuda()
module(torch.ones(8).cuda())  # SITE
