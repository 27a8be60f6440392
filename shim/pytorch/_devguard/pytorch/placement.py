"""How a tensor came to be where it is, from what the shim recorded at the call that made or moved it."""

from __future__ import annotations

from enum import Enum, auto

from .. import native
from ..python.stacks import Code, Location, Stack, below_site, from_own_code, passes, recorded, site_at, site_of
from . import known
from .tensors import Placed, is_gpu

_SAFETENSORS, _DEEP_COPY = Code("/safetensors/"), Code("/copy.py", ("deepcopy",))


class How(Enum):
    UNKNOWN = auto()
    FACTORY = auto()  # Made with no device given.
    TENSOR_TYPE = auto()  # torch.Tensor(...), torch.FloatTensor(...), .type(torch.LongTensor)
    FROM_NUMPY = auto()
    LAYER = auto()  # Made with no device given, by the constructor of one of PyTorch's modules.
    LOADED = auto()
    BATCH = auto()
    COPIED = auto()  # By copy.deepcopy.
    CURRENT_GPU = auto()  # Sent to "cuda", with no index.
    EXPLICIT = auto()  # Sent to, or made on, a device that the call was given.
    REPLICATED = auto()  # By DataParallel.


class Placement:
    def __init__(self, stack: Stack, device: str, is_inside_loader: bool = False) -> None:
        self.stack = stack
        self.device = device
        self.locations = recorded(stack)
        self.site = site_of(self.locations)
        # `asked` is the device as it was given: "", "cpu", "cuda", "cuda:1" or "other".
        self.operation, self.asked, self.is_followed, self.needs_the_cpu = native.request_at(stack)
        self._inner = below_site(self.locations)
        # How many levels lie between the module that .to() was called on and this tensor. 0 if it was no module.
        self.module_depth = sum(location.is_in(known.MODULE_MOVE) for location in self._inner)
        how = None if self.module_depth else self._from_frames()
        self.how: How = how if how and not (how is How.BATCH and is_inside_loader) else self._from_request()

    def passes(self, *codes: Code) -> bool:
        """Whether the user's line made the call through that code of PyTorch's or of the standard library."""
        return passes(self._inner, *codes)

    @property
    def is_move(self) -> bool:
        return self.operation in known.MOVES

    @property
    def is_assignment(self) -> bool:
        """To a tensor's .data."""
        return self.operation == "data"

    @property
    def is_in_forward(self) -> bool:
        return any(location.name == "forward" for location in self.locations)

    @property
    def is_direct(self) -> bool:
        """Whether the user's line made the call itself."""
        return self.site is not None and all(location.is_in(*known.MODE_WRAPPERS) for location in self._inner)

    @property
    def call(self) -> Location | None:
        """The user's call. A library's wrapper of Module.to or of torch.load is not where a tensor was placed."""
        is_wrapped = self.module_depth or self.how is How.LOADED
        return site_at(from_own_code(self.stack)) if is_wrapped else self.site

    @property
    def where(self) -> str:
        return str(self.call or "PyTorch's own code")

    @property
    def outside_loader(self) -> list[Location]:
        """The frames from the one that asked a DataLoader for a batch outwards."""
        inside = [at for at, location in enumerate(self.locations) if location.is_in(known.LOADER)]
        return self.locations[inside[-1] + 1 :] if inside else self.locations

    def _from_frames(self) -> How | None:
        if self.passes(*known.LOADING) or (self.site and self.site.is_in(_SAFETENSORS)):
            return How.LOADED
        if self.device == "cpu" and passes(self.locations, known.LOADER):
            return How.BATCH
        return How.REPLICATED if self.passes(known.REPLICATION) else How.COPIED if self.passes(_DEEP_COPY) else None

    def _from_request(self) -> How:
        if self.operation in ("new", "type"):
            return How.CURRENT_GPU if is_gpu(self.device) and self.asked != self.device else How.TENSOR_TYPE
        if self.asked:
            return How.CURRENT_GPU if self.asked == "cuda" else How.EXPLICIT
        if self.operation in ("from_numpy", "frombuffer"):
            return How.FROM_NUMPY
        if self.operation in ("", "pin_memory"):
            return How.UNKNOWN
        return How.LAYER if self.passes(known.LAYER_CONSTRUCTOR) else How.FACTORY


def deciding_placement(placed: Placed, is_inside_loader: bool = False) -> Placement:
    """The call that chose the device: the first in its history, or on the CPU the one that this only followed."""
    first = Placement(placed.first_origin, placed.device, is_inside_loader)
    has_followed = placed.followed_origin and not is_gpu(placed.device) and first.how is not How.BATCH
    return Placement(placed.followed_origin, placed.device, is_inside_loader) if has_followed else first


class Default:
    """The process-wide default device, if the program has set one other than the CPU."""

    def __init__(self) -> None:
        self.stack = native.where_default_was_set()
        self.site = site_at(self.stack)
        is_by_type = passes(recorded(self.stack), known.SET_DEFAULT_TYPE)
        self.setter = "torch.set_default_tensor_type" if is_by_type else "torch.set_default_device"
        self.device = known.default_device()

    def __bool__(self) -> bool:
        return bool(self.stack) and self.device != "cpu"

    def placed(self, placement: Placement) -> bool:
        """Whether the default, and nothing in the call, chose that tensor's device."""
        was_not_asked = not placement.asked and (bool(placement.operation) or not placement.stack)
        return bool(self) and placement.device.startswith(self.device) and was_not_asked
