# An offloader brings weights in by assigning `.data`. A quantized weight is a wrapper subclass: it then says that it is
# on the GPU, while its integers and scales stay on the CPU. Upstream swaps the whole tensor in the offloader.
# expect: error tensor-device-mismatch
# cause: payload-left-behind
# exit: 1
# culprit: codes|scales|weight
# hint: \.data|swap_tensors|subclass|wrapper
import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
aten = torch.ops.aten


class Packed(torch.Tensor):
    def __new__(cls, codes, scales):
        return torch.Tensor._make_wrapper_subclass(cls, codes.shape, dtype=scales.dtype, device=codes.device)

    def __init__(self, codes, scales):
        self.codes, self.scales = codes, scales

    def __tensor_flatten__(self):
        return ["codes", "scales"], None

    @staticmethod
    def __tensor_unflatten__(inner, context, size, stride):
        return Packed(inner["codes"], inner["scales"])

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function is nn.functional.linear:
            x, weight, bias = args
            return torch.matmul(x, (weight.codes * weight.scales).t()) + bias  # SITE
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        if operator is aten.detach.default:
            return Packed(args[0].codes, args[0].scales)
        if operator is aten._to_copy.default:
            return Packed(args[0].codes.to(kwargs["device"]), args[0].scales.to(kwargs["device"]))
        raise NotImplementedError(operator)


def quantize(layer):
    weight = layer.weight.detach()
    scales = weight.abs().amax(1, keepdim=True) / 127
    layer.weight = nn.Parameter(Packed((weight / scales).round().to(torch.int8), scales), requires_grad=False)


def send(block, where):
    for parameter in block.parameters():
        parameter.data = parameter.data.to(where)  # ORIGIN


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 4)).requires_grad_(False)
for block in model:
    quantize(block)
    block.register_forward_pre_hook(lambda block, _: send(block, device))
    block.register_forward_hook(lambda block, *_: send(block, "cpu"))
print("RESULT", round(model(torch.randn(2, 8).to(device)).sum().item(), 4))  # SITE
