"""Reads how a module is offloaded, from what accelerate, diffusers and FSDP leave on it."""

from __future__ import annotations

import sys

from ..python.objects import attributes_of, items_of, values_of
from . import known


def _parts_of(value: object, names: tuple[str, ...]) -> list[object]:
    """What it holds under those names, whether one object or several."""
    held = [each for name, each in attributes_of(value).items() if name in names]
    return [*held, *(item for each in held for item in values_of(each))]


def _offloads(setting: object) -> bool:
    is_switched_on = any(each is True for each in _parts_of(setting, known.OFFLOAD_SWITCHES))
    return is_switched_on or type(setting).__name__ in known.OFFLOADING_CLASSES


def has_offloading_hook(module: object) -> bool:
    """These libraries also use hooks that only route inputs, cast or cache."""
    outer = _parts_of(module, known.OFFLOAD_HOOKS)
    return any(map(_offloads, [*outer, *(hook for each in outer for hook in _parts_of(each, known.INNER_HOOKS))]))


def has_any_hook(module: object) -> bool:
    attributes = attributes_of(module)
    return "forward" in attributes or bool(items_of(attributes.get(known.PRE_HOOKS)))


def is_offloaded_by_fsdp(module: object) -> bool:
    state_of = getattr(sys.modules.get(known.FSDP_STATES), known.FSDP_STATE_OF, None)
    state = state_of(module) if state_of else module
    holders = [state, *_parts_of(state, known.FSDP_GROUPS)]
    return any(_offloads(setting) for each in holders for setting in _parts_of(each, known.FSDP_SETTINGS))
