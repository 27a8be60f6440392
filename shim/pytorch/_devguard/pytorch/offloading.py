"""Reads how a module is offloaded, from what accelerate, diffusers and FSDP leave on it."""

from __future__ import annotations

import sys

from ..python.objects import attributes_of, items_of, values_of
from . import known

_MAX_NESTING = 4


def _parts_of(value: object, names: tuple[str, ...]) -> list[object]:
    """What it holds under those names, whether one object or several."""
    held = [each for name, each in attributes_of(value).items() if name in names]
    return [*held, *(item for each in held for item in values_of(each))]


def _offloads(setting: object, depth: int = 0) -> bool:
    is_switched_on = any(each is True for each in _parts_of(setting, known.OFFLOAD_SWITCHES))
    inner = _parts_of(setting, known.INNER_HOOKS) if depth < _MAX_NESTING else []
    is_known = is_switched_on or type(setting).__name__ in known.OFFLOADING_CLASSES
    return is_known or any(_offloads(each, depth + 1) for each in inner)


def has_offloading_hook(module: object) -> bool:
    """These libraries also use hooks that only route inputs, cast or cache."""
    return any(map(_offloads, _parts_of(module, known.OFFLOAD_HOOKS)))


def has_any_hook(module: object) -> bool:
    attributes = attributes_of(module)
    return "forward" in attributes or bool(items_of(attributes.get(known.PRE_HOOKS)))


def is_offloaded_by_fsdp(module: object) -> bool:
    state_of = getattr(sys.modules.get(known.FSDP_STATES), known.FSDP_STATE_OF, None)
    state = state_of(module) if state_of else module
    holders = [state, *_parts_of(state, known.FSDP_GROUPS)]
    return any(_offloads(setting) for each in holders for setting in _parts_of(each, known.FSDP_SETTINGS))


def is_offloaded(module: object) -> bool:
    return has_offloading_hook(module) or is_offloaded_by_fsdp(module)


def options_of(module: object) -> tuple[str, str]:
    """How its library is told to hook a class of parents, and every leaf. Each is empty if that is not known."""
    by_accelerate, by_diffusers = (name in attributes_of(module) for name in known.OFFLOAD_HOOKS)
    return ', with preload_module_classes=["{}"]' * by_accelerate, ', with offload_type="leaf_level"' * by_diffusers
