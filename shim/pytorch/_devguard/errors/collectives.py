"""Explains a collective that refuses a tensor for not being on its process group's GPU."""

from __future__ import annotations

from itertools import islice

from torch import distributed

from .. import native
from ..fixes.explanation import Explanation
from ..python.frames import variables_of
from ..python.objects import is_a
from ..pytorch import known, wordings
from ..pytorch.tensors import device_of, is_gpu, is_tensor
from ..scene.scene import Scene
from .operands import candidates, explain_culprit, explain_operands, row_of


def _devices_of(scene: Scene) -> list[str]:
    """The process group's device, then the refused tensor's if it can be found."""
    if devices := scene.error.devices:
        return devices[::-1] if scene.error.parts(wordings.GROUP_NAMED_LAST) else devices
    # Older versions name neither. The failed call's own group comes before the default one.
    nearby = variables_of(scene.frames[0], (distributed.ProcessGroup,)).values()
    groups: list[distributed.ProcessGroup] = [*nearby, distributed.group.WORLD]
    bound = next(
        (
            str(group.bound_device_id)
            for group in groups
            if is_a(group, distributed.ProcessGroup) and group.bound_device_id
        ),
        "",
    )
    used = (device_of(value) for values, _ in candidates(scene) for value in values if is_tensor(value))
    return [bound, *islice((device for device in used if device != bound), 1)] if bound else []


def explain_collective(scene: Scene) -> Explanation | None:
    devices = _devices_of(scene)
    if len(devices) != 2:
        return explain_operands(scene, [], False)
    wanted, given = devices
    called = [place.function for place in scene.locations if place.is_in(known.COLLECTIVE)]
    scene = scene.seen_as(name=called[-1]) if called else scene
    strays = ([value for value in values if device_of(value) == given] for values, _ in candidates(scene))
    operands, name = scene.operands_from(next(filter(None, strays), []))[:1], scene.operation_name
    owner = native.other_rank_on(int(given[5:])) if is_gpu(given) else None
    if owner is not None:
        message, rows = (
            f"this rank brings {given}, the GPU of rank {owner}, to {name}",
            [row_of(each, True) for each in operands],
        )
        found = Explanation("duplicate-gpu", message, native.duplicate_gpu_hint(), name, next(iter(rows), None), rows)
        found = (
            found.after("This thread's work was started", native.where_work_was_started())
            if given == "cuda:0"
            else found
        )
        return found._replace(details=[f"Its process group uses {wanted}."])
    if not operands:
        return explain_operands(scene, [], False)
    return explain_culprit(
        scene, operands, operands[0], wanted, f"{name} runs on {wanted}, but was given a tensor on {given}"
    )
