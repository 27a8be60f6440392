"""Reads what a module has registered, without calling any of its methods."""

from __future__ import annotations

import gc
from functools import partial
from types import FunctionType, MethodType
from typing import Iterator, Sequence

from ..python.objects import attributes_of, items_of, members_of, values_of
from . import known
from .references import Link
from .tensors import device_of, is_module, is_placed

_MAX_WRAPPERS = 4


def members_by_name(value: object) -> dict[object, object]:
    """An object's attributes, with a module's parameters and buffers among them."""
    attributes = {} if is_placed(value) else attributes_of(value)
    registered = [*items_of(attributes.get(known.PARAMETERS)), *items_of(attributes.get(known.BUFFERS))]
    return dict([*attributes.items(), *registered])


def submodules_of(module: object) -> dict[object, object]:
    return dict(items_of(attributes_of(module).get(known.SUBMODULES)))


def modules_in(module: object) -> list[object]:
    """Itself first."""
    return [
        module,
        *(each for child in submodules_of(module).values() if is_module(child) for each in modules_in(child)),
    ]


def parameters_of(module: object) -> list[object]:
    """Without those of its parts."""
    return list(filter(is_placed, values_of(attributes_of(module).get(known.PARAMETERS))))


def registered_with_depths(module: object, depth: int = 1) -> Iterator[tuple[object, int]]:
    """Each parameter and buffer, with how many modules hold it, from this one down."""
    attributes = attributes_of(module)
    for registry in (known.PARAMETERS, known.BUFFERS):
        yield from ((value, depth) for value in values_of(attributes.get(registry)) if is_placed(value))
    for child in filter(is_module, values_of(attributes.get(known.SUBMODULES))):
        yield from registered_with_depths(child, depth + 1)


def registered_tensors(module: object) -> list[object]:
    return [tensor for tensor, _ in registered_with_depths(module)]


def devices_of_module(module: object) -> set[str]:
    return set(map(device_of, registered_tensors(module)))


def modules_on(route: Sequence[Link]) -> list[object]:
    """Innermost first."""
    return [link.owner for link in reversed(route) if is_module(link.owner)]


def is_replica(module: object) -> bool:
    return attributes_of(module).get(known.IS_REPLICA) is True


def is_saved(link: Link) -> bool:
    """Whether the parameter or buffer is in its module's state_dict."""
    unsaved = attributes_of(link.owner).get(known.UNSAVED_BUFFERS)
    return not (type(unsaved) is set and link.key in unsaved)


def is_recomputed(link: Link) -> bool:
    """weight_norm, spectral_norm and pruning keep the weight as a plain attribute, which they set before each call."""
    hooks = map(attributes_of, values_of(attributes_of(link.owner).get(known.PRE_HOOKS)))
    return link.key in [hook[key] for hook in hooks for key in known.RECOMPUTED_NAMES if type(hook.get(key)) is str]


def modules_behind(value: object, depth: int = 0) -> Iterator[object]:
    """Those that a stored callable is bound to, wraps or closes over."""
    held = [attributes_of(value).get("__wrapped__")]
    if is_module(value):
        yield value
        return
    if type(value) is MethodType:
        held = [value.__self__]
    elif type(value) is FunctionType:
        held += [*(value.__defaults__ or ()), *gc.get_referents(*(value.__closure__ or ()))]
    elif type(value) is partial:
        held += [value.func, *value.args, *value.keywords.values()]
    for item in held if depth < _MAX_WRAPPERS else ():
        yield from () if item is None else modules_behind(item, depth + 1)


def _is_pytorchs(module: object, method: str) -> bool:
    definer = next(base for base in type(module).__mro__ if method in members_of(base))
    return str(members_of(definer).get("__module__")).startswith("torch.")


def has_stock_forward(module: object) -> bool:
    return _is_pytorchs(module, "forward")


def moves_its_own_state(module: object) -> bool:
    """As torchmetrics' metrics do with their plain attributes."""
    return not _is_pytorchs(module, known.MODULE_MOVE.functions[0])
