"""Explains the errors of a backward pass, whose built-in functions have no Python frame."""

from __future__ import annotations

import ast
import contextlib

import torch

from ..fixes.explanation import Explanation, Row, explains
from ..python.frames import variables_of
from ..python.owners import is_users
from ..python.stacks import NO_STACK, Location, Stack, stack_at
from ..pytorch import known, wordings
from ..pytorch.graphs import leaf_of, nodes_under
from ..pytorch.placement import Placement
from ..pytorch.tensors import Placed, device_of, is_tensor, node_of, placed_inside
from ..scene.scene import Scene
from ..source.tree import of_kind
from .operands import explain_culprit, explain_operands, explain_unknown, shows_the_fault

_UNKNOWN_HINT = (
    "Look for a tensor that was moved in place between forward and backward (module.to(), .data = ...), or for a "
    "hook that returns one on another device."
)


def _tensors_of(node: torch.autograd.graph.Node) -> list[object]:
    """What it has saved, as it is stored, since unpacking would run the user's hooks, and the leaves under it."""
    found = []
    for name in (name for name in dir(type(node)) if name.startswith(known.SAVED_PREFIX)):
        # The nodes that have run have let go of theirs.
        with contextlib.suppress(RuntimeError):
            saved = getattr(node, name)
            found += [getattr(each, "data", None) for each in (saved if type(saved) is tuple else [saved])]
    return list(filter(is_tensor, [*(leaf_of(following) for following, _ in node.next_functions), *found]))


def explain_built_in(scene: Scene) -> Explanation:
    variables = variables_of(scene.frames[0])
    roots = list(filter(is_tensor, placed_inside([variables.get(name) for name in known.BACKWARD.variables])))
    forward_ended = min((Placed(root).sequence for root in roots), default=0)
    held = list(roots)
    for node in nodes_under(map(node_of, roots)) if forward_ended else ():
        tensors = _tensors_of(node)
        held += tensors
        late = [Placed(tensor) for tensor in tensors if Placed(tensor).sequence > forward_ended]
        moved = next((placed for placed in late if Placement(placed.origin, placed.device).is_move), None)
        devices = [*map(device_of, tensors), *scene.error.devices, device_of(roots[0])]
        target = next((device for device in devices if moved and device != moved.device), "")
        if moved and target:
            name, operands = f"backward ({type(node).__name__})", scene.operands_from([moved.value, *tensors])
            message = f"{name} mixes {target} and {moved.device}"
            found = explain_culprit(scene.seen_as(name=name), operands, operands[0], target, message)
            # The forward line is known if one of the node's results is still alive.
            results = (Placed(each).origin for each in [*held, *scene.references.tensors] if node_of(each) is node)
            return found.after("Its forward call ran", next(results, NO_STACK))
    reason = "they exist only inside a built-in backward function"
    return explain_unknown(scene.seen_as(name="backward"), reason, _UNKNOWN_HINT)


def _return_of_backward(scene: Scene, function: str) -> Stack:
    """The one return statement of a custom autograd function's backward."""
    for location in {location.file: location for location in scene.locations if is_users(location.file)}.values():
        classes = of_kind(ast.ClassDef, ast.walk(scene.sources.of(location).tree))
        methods = of_kind(ast.FunctionDef, (node for owner in classes if owner.name == function for node in owner.body))
        lines = [
            node.lineno for each in methods if each.name == "backward" for node in of_kind(ast.Return, ast.walk(each))
        ]
        if len(lines) == 1:
            return stack_at(Location(f"{function}.backward", location.file, lines[0]))
    return NO_STACK


@explains("gradient-on-other-device")
def _explain_custom_backward(scene: Scene, function: str, index: str) -> Explanation | None:
    """The backward of a custom autograd function returns a gradient on another device than its input's.
    Fix: Make it on the input's device."""
    wanted, given = scene.error.devices
    return Explanation(
        scene.error.rule,
        f"{function}.backward gave a gradient on {given} for an input on {wanted}",
        f"In {function}.backward, return each gradient on its input's device: make it with device=, or call .to().",
        culprit=Row(f"gradient {index} of {function}", given, "", _return_of_backward(scene, function), True),
    )


def explain_gradient(scene: Scene) -> Explanation | None:
    function, number, index = scene.error.parts(wordings.BAD_GRADIENT)[:3] or ("", "", "")
    if not function:
        # The gradient is one that the user passed to backward() or grad().
        passed = next((each for each in scene.variables_nearby() if shows_the_fault(wordings.Kind.MIXED, each)), [])
        return explain_operands(scene.seen_as(name="backward"), scene.operands_from(passed), True)
    # Only built-in functions have a number.
    is_custom = len(scene.error.devices) == 2 and not number
    return _explain_custom_backward(scene, function, index) if is_custom else explain_built_in(scene)
