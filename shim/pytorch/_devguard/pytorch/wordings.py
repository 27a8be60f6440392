"""Sorts PyTorch's device errors into kinds, by the way that a message is built and not by its sentence.

The shim passes a message on only if it holds one of the words in may_be_about_devices (exceptions.cpp).
"""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple


class Kind(Enum):
    MIXED = auto()  # The operands are on different devices.
    NEEDS_CPU = auto()
    NEEDS_GPU = auto()
    NO_DATA = auto()  # An operand is on the meta device.
    LEGACY_CONSTRUCTOR = auto()  # torch.Tensor(...) was given a device or a tensor that its type does not stand for.
    GENERATOR = auto()
    GRADIENT = auto()  # A gradient is on another device than its input.
    COLLECTIVE = auto()  # The tensor is not on the GPU that the process group uses.
    WRAPPED_MODULE = auto()  # A parallel wrapper refused the devices of a module's parameters.
    BAD_INDEX = auto()
    NOT_A_GPU = auto()  # A function of torch.cuda was given another kind of device.
    BAD_PLAN = auto()
    CHECKPOINT = auto()
    AFTER_FORK = auto()
    MENTION = auto()  # It only mentions a device. It counts as MIXED if the failed call's own operands are.
    ANOTHER_FAULT = auto()  # Whatever the operands are, their devices are not what it is about.


class Wording(NamedTuple):
    kind: Kind
    pattern: str  # Of any letter case.
    operation: str = ""  # What to call the operation, where the code does not say it better.
    needs_evidence: bool = False  # It is a finding only if an operand is where the kind says that it may not be.
    raised_by_cuda: bool = False  # A CUDA hook may have reported it already.


_CPU = r"(?:\bcpu(?:\w+type)?\b|\btorch\.\w+tensor\b)"
_GPU = r"\b(?:cuda(?:\w+type)?|gpus?)\b(?! ?[>\d])"
_BUT = r".*\b(?:but|got|found|vs|and (?:weight|bias) type)\b.*"
_DEMAND = r"\b(?:must|should|expect\w*|needs?|requires?|only)\b"
_SAME_DEVICE = (
    r"\b(?:same|different|expected|match|share a)\b(?: \w+){0,2} (?:devices?|gpus?)\b(?![ _]?(?:mesh|string))"
)

CAPTURED_COPY = Wording(Kind.NEEDS_GPU, r"cannot copy between cpu and cuda tensors during", "A graph capture")

# The first row that matches counts, so specific wordings come before general ones.
WORDINGS = (
    Wording(Kind.AFTER_FORK, r"cannot re-initialize cuda in forked"),
    CAPTURED_COPY,
    Wording(Kind.CHECKPOINT, r"deserialize object on (?:a )?cuda device", "torch.load"),
    Wording(Kind.BAD_PLAN, r"devices and chunk_sizes|at least one device to scatter|on unique devices"),
    Wording(Kind.BAD_INDEX, r"cuda error: invalid device ordinal", raised_by_cuda=True),
    Wording(
        Kind.ANOTHER_FAULT,
        r"out of memory|\bcuda (?:driver )?error|_status_|nccl error|combination of arguments|unexpected keyword"
        r"|argument '\w+'.* must be .*, not|start of device string|invalid device string: '(?!cuda:-\d)",
    ),
    Wording(
        Kind.BAD_INDEX,
        r"(?:invalid|valid|negative) (?:peer )?device (?:id|index|argument)\b|'cuda:-\d+'"
        r"|\bdevice(?:[ _](?:index|id))?\b.{0,24}\b(?:negative|out of (?:range|bounds)|not visible|num_gpus)",
    ),
    Wording(Kind.NOT_A_GPU, r"expected a (?:cuda |non cpu |torch\.)device\b.* but got: ?(?:cpu|cuda)$"),
    Wording(
        Kind.LEGACY_CONSTRUCTOR,
        r"legacy (?:tensor )?constructor.*device|expected TensorOptions\(.*device=(\w+).*got.*device=(?!\1)",
    ),
    Wording(
        Kind.GENERATOR, r"expected a '\w+' (?:device type for generator|generator device)|a \w+ tensor from a generator"
    ),
    Wording(
        Kind.GRADIENT, r"invalid gradient at index .*?(?:expected device|device=([\w:]+),.* but got .*device=(?!\1,))"
    ),
    Wording(Kind.WRAPPED_MODULE, r"module must have its parameters and buffers on device", "DataParallel"),
    Wording(
        Kind.WRAPPED_MODULE,
        r"input module must be on the same type|only work with single-device",
        "DistributedDataParallel",
    ),
    Wording(
        Kind.WRAPPED_MODULE, r"FSDP only supports single device|inconsistent compute device|cpu offloading", "FSDP"
    ),
    Wording(
        Kind.COLLECTIVE,
        r"but backend constrained to|expected tensor on cuda:\d+ but found tensor on|not on device passed to init_",
    ),
    Wording(
        Kind.NO_DATA,
        r"\bmeta'? (?:device type )?(?:tensor|storage|backend)|(?:on|for) '?meta'? device",
        needs_evidence=True,
    ),
    Wording(Kind.NEEDS_CPU, rf"convert {_GPU}.* tensor to numpy", "NumPy conversion"),
    Wording(Kind.NEEDS_CPU, rf"cannot pin '.*{_GPU}|cpu (?:tensors|memory) can be pinned", "pin_memory", True),
    Wording(Kind.NEEDS_CPU, r"rng state must be a torch\.ByteTensor", "set_rng_state", True),
    Wording(
        Kind.MIXED,
        rf"\b(?:dtype|layout)\b.*{_SAME_DEVICE}|\bsame\b(?=.*\bdevice\b).*\b(?:dtype|layout)\b",
        needs_evidence=True,
    ),
    Wording(
        Kind.MIXED,
        rf"{_SAME_DEVICE}|expected '\w+' to .*{_BUT}(?:{_CPU}|{_GPU})"
        r"|on the (?:current|compute) device|on devices\[0\]|attribute 'device' do not match",
    ),
    Wording(
        Kind.NEEDS_CPU,
        rf"{_DEMAND}[^,]*?(?<!or )(?<!have )(?<!device )(?<!type )(?<!backend )"
        rf"\bcpu\b(?! or)(?!{_BUT}\bcpu\b)(?<!got cpu)"
        rf"|should not be cuda|'cuda' backend.*backends: \[[^]]*\bcpu\b",
        needs_evidence=True,
    ),
    Wording(
        Kind.MIXED,
        rf"{_GPU}{_BUT}{_CPU}|{_CPU}{_BUT}{_GPU}|cuda:(\d+){_BUT}cuda:(?!\1\b)|device \"\S+\" to .* device \"",
    ),
    Wording(
        Kind.NEEDS_GPU,
        rf"{_DEMAND}[^,]*?(?:{_GPU}|is_cuda\b|supported devices)|not (?:implemented|supported) (?:for|on) cpu tensors"
        r"|with device type cpu|\(cpu tensor\?\)|'cpu' backend.*backends: \[[^]]*\bcuda\b",
        needs_evidence=True,
    ),
    Wording(Kind.MENTION, r"\b(?:devices?|cpu|cuda|gpus?)\b|\bis_(?:cuda|cpu)\b", needs_evidence=True),
)

# The facts that some messages hold.
INDEX = r"(?:cuda:|[Dd]evice(?:[ _](?:index|argument|id))?[ =:]+|got )(-?\d+)"
NEGATIVE_INDEX, STATISTICS_BEFORE_START = r"(negative)", r"(Invalid device argument)"
DEVICE_THAT_IS_NO_GPU = r": ?(\w+)$"
PLAN_LENGTHS = r"len\(devices\) = (\d+) and len\(chunk_sizes\) = (\d+)"
SAVED_AND_VISIBLE = r"device (\d+) but torch\.cuda\.device_count\(\) is (\d+)"
WRAPPERS_GPU = r"on device cuda:(\d+) \(device_ids|device_ids \[(\d+)|`device_id` on rank \d+: \S+ vs cuda:(\d+)"
GROUP_NAMED_LAST, ASKS_FOR_ONE_DEVICE = r"(constrained)", r"(same)"
OFFLOADING, NO_BACKEND_FOR_THE_CPU = r"(CPU offloading)", r"(No backend type associated with device type cpu)"
ASSERTED_DEVICES = r"device mismatch! Expected: (\S+), Got: (\S+)"
EXPLAINED_BY_THE_SUMMARY = r"(out of memory|Found no NVIDIA driver)"
BAD_GRADIENT = r"Function (\w+?)Backward(\d*) returned an invalid gradient at index (\d+)"

_RULES = {
    Kind.BAD_INDEX: "invalid-device",
    Kind.NOT_A_GPU: "invalid-device",
    Kind.BAD_PLAN: "invalid-device",
    Kind.CHECKPOINT: "invalid-device",
    Kind.AFTER_FORK: "cuda-after-fork",
}
_LONGEST_LINE = 1000


class Recognized(NamedTuple):
    wording: Wording
    headline: str  # The line of the message that matched, without the name of an exception's class.
    text: str

    @property
    def kind(self) -> Kind:
        return self.wording.kind

    @property
    def is_vague(self) -> bool:
        return self.kind in (Kind.MENTION, Kind.ANOTHER_FAULT)

    @property
    def rule(self) -> str:
        return _RULES.get(self.kind, "tensor-device-mismatch")

    @property
    def operator(self) -> str:
        """As the message names it, or an empty string."""
        return "".join(self.parts(r"in method (?:wrapper_(?:CUDA_)?_?)?(\w+)\)|for aten\.(\w+)"))

    @property
    def devices(self) -> list[str]:
        """Those that the message names, in order. A bare "cuda" stays bare."""
        found = re.findall(r"\b(cuda(?::\d+)?|cpu|meta)\b|\b(torch\.\w+Tensor)\b", self.headline, re.IGNORECASE)
        return list(dict.fromkeys(device.lower() or "cpu" for device, _ in found))

    @property
    def is_from_torchscript(self) -> bool:
        return "TorchScript" in self.text

    def parts(self, pattern: str) -> list[str]:
        """What the groups of one of the patterns above match in the message. Empty if it is worded otherwise."""
        return [part for found in re.finditer(pattern, self.headline) for part in found.groups() if part is not None]

    def taken_as(self, kind: Kind) -> Recognized:
        return self._replace(wording=self.wording._replace(kind=kind))

    def needing_evidence(self) -> Recognized:
        return self._replace(wording=self.wording._replace(needs_evidence=True))


@lru_cache(maxsize=16)
def recognize(text: str) -> Recognized | None:
    """None if the message mentions no device."""
    # A re-raised error quotes a traceback, whose indented lines of source code say nothing about the error.
    lines = [line for line in text.splitlines() if not re.match(r" |Caught \w+ in ", line) or line == text]
    lines = [re.sub(r"^[\w.]+(?:Error|Exception): ", "", line)[:_LONGEST_LINE].strip() for line in lines]
    for wording in WORDINGS:
        for line in reversed(lines):
            if re.search(wording.pattern, line, re.IGNORECASE):
                return Recognized(wording, line, text)
    return None


def script_places(text: str) -> tuple[list[tuple[str, str, int]], bool]:
    """The functions, files and lines that TorchScript lists, innermost first, and whether they are a trace's."""
    text = text.rpartition("Traceback of TorchScript")[2]
    traced = re.findall(r"^(\S.*)\((\d+)\): (\S+)$", text, re.MULTILINE)
    scripted = re.findall(r'File "(.+)", line (\d+)(?:, in (\S+))?', text)[::-1]
    return [(function, file, int(line)) for file, line, function in traced or scripted], bool(traced)
