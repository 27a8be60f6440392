# A class asks an empty torch.Tensor() for the default device, which only follows set_default_tensor_type.
# expect: error tensor-device-mismatch
# cause: fixed-device
# exit: 1
# hint: ^Ask for the default device
# remedy: give-device
# fix: torch.Tensor().device => torch.empty(0).device
import torch


class Rows:
    def __init__(self, device=None):
        self.device = device or torch.Tensor().device

    def first(self, count):
        return torch.arange(count, device=self.device)


torch.set_default_device("cuda")
chosen = torch.arange(6.0).index_select(0, Rows().first(3))  # SITE
