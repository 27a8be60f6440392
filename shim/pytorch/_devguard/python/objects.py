"""Reads the user's objects without running a property, an override or a proxy's code."""

from __future__ import annotations

import contextlib

_DESCRIPTORS = ("getset_descriptor", "member_descriptor")


def is_a(value: object, *classes: type | tuple[()]) -> bool:
    """Unlike isinstance, this never asks a proxy for its `__class__`."""
    return issubclass(type(value), classes)


def members_of(owner: object) -> dict[str, object]:
    """What a class itself defines."""
    return dict(type.__getattribute__(owner, "__dict__"))


def attributes_of(value: object) -> dict[str, object]:
    """What the object itself stores, in its dict and its slots."""
    found: dict[str, object] = {}
    for base in type(value).__mro__[:-1]:
        members = type.__getattribute__(base, "__dict__")
        for name in list(members) if "__slots__" in members else ["__dict__"] if "__dict__" in members else ():
            with contextlib.suppress(AttributeError, TypeError):
                if name == "__dict__" and type(members.get(name)).__name__ in _DESCRIPTORS:
                    found.update(members[name].__get__(value))
                elif type(members.get(name)).__name__ == "member_descriptor":
                    found[name] = members[name].__get__(value)
    return found


def items_of(value: object) -> list[tuple[object, object]]:
    """The entries of a list, tuple or dict, past any method that a subclass overrides."""
    if is_a(value, dict):
        return list(vars(dict)["items"](value))
    kind = list if is_a(value, list) else tuple if is_a(value, tuple) else None
    return list(enumerate(vars(kind)["__iter__"](value))) if kind else []


def values_of(value: object) -> list[object]:
    return [item for _, item in items_of(value)]
