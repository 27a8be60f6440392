"""Makes a refused call again with its operands where it takes them. The user's tensors stay where they are."""

from __future__ import annotations

import sys
import weakref
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Callable, Sequence, Tuple

import torch
from torch import Tensor
from torch.optim import Optimizer

from .. import native
from ..fixes.explanation import Explanation
from ..python.frames import location_of, outwards, receiver_of
from ..python.objects import is_a, items_of, values_of
from ..python.stacks import site_at, site_of
from ..pytorch import known
from ..pytorch.failed_call import FailedCall, named
from ..pytorch.process import current_device
from ..pytorch.tensors import Placed, copy_of, device_of, is_gpu, is_optimizer, is_tensor, placed_inside, version_of
from ..pytorch.wordings import BAD_GRADIENT, Kind, Recognized
from ..source.tree import Sources
from ..source.values import writes_through_numpy

Arguments = Tuple[object, ...]
Repair = Sequence[Callable[[], object]]  # The ways to try, in order.

_SPARSE_FLAGS = (("embedding", 4), ("embedding_bag", 5))  # By position.

_lent: dict[int, list[tuple[Tensor, str]]] = {}  # By optimizer: its state, and where that was.
_step_hooks: list[object] = []


@dataclass(frozen=True)
class Call:
    function: Callable[..., object]
    arguments: tuple[Any, ...]  # The receiver comes first.
    keywords: dict[str, object]

    @cached_property
    def facts(self) -> FailedCall:
        name = {"__getitem__": "indexing", "__setitem__": "indexing_"}.get(self.function.__name__)
        arguments = [*self.arguments, *self.keywords.values()]
        found = named(name or self.function.__name__, arguments, self.keywords.get("out"))
        return found._replace(is_in_place=found.is_in_place or self.keywords.get("inplace") is True)

    def replacing(self, substitutes: dict[int, object]) -> Call:
        keywords = {name: _replaced(value, substitutes) for name, value in self.keywords.items()}
        return Call(self.function, _replaced(self.arguments, substitutes), keywords)

    def __call__(self) -> object:
        return self.function(*self.arguments, **self.keywords)


def _replaced(value: Any, substitutes: dict[int, object]) -> Any:
    if id(value) in substitutes or not is_a(value, list, tuple):
        return substitutes.get(id(value), value)
    items = [_replaced(item, substitutes) for item in values_of(value)]
    if all(new is old for new, old in zip(items, values_of(value))):
        return value
    # PyTorch's results with named fields are made from one sequence, as a plain tuple is.
    return items if is_a(value, list) else type(value)(items) if hasattr(value, "n_fields") else tuple(items)


def _with_copies(call: Call, moves: Sequence[tuple[Tensor, str]]) -> object:
    copies = {id(tensor): copy_of(tensor, device) for tensor, device in moves}
    versions = {key: version_of(copy) for key, copy in copies.items()}
    result, facts, written = call.replacing(copies)(), call.facts, {}
    for tensor, _ in moves:
        copy = copies[id(tensor)]
        if facts.writes(tensor) or version_of(copy) != versions[id(tensor)]:
            written[id(copy)] = tensor
            # As the operator does with what it was given as out=.
            (tensor if tensor.shape == copy.shape else tensor.resize_(copy.shape)).copy_(copy)
    return _replaced(result, written)


def _towards(call: Call, target: str) -> Repair:
    facts = call.facts
    strays = [value for value in facts.operands if is_tensor(value) and device_of(value) != target]
    refused = [value for value in strays if not (Placed(value).is_cpu_scalar or facts.accepts_on_cpu(value))]
    groups = [refused, strays] if len(refused) < len(strays) else [strays]
    return [partial(_with_copies, call, [(value, target) for value in group]) for group in groups if group]


def _item_by_item(call: Call) -> Repair:
    """An in-place foreach operator has done the items before the first that it refused."""
    facts, lists = call.facts, [value for value in call.arguments if is_a(value, list, tuple)]
    moves = [
        (index, item, device_of(first))
        for index, (first, *others) in enumerate(zip(*lists))
        for item in others
        if is_tensor(item) and device_of(item) != device_of(first) and not Placed(item).is_cpu_scalar
    ]
    has_tensor_of_scalars = any(is_tensor(value) and value.dim() for value in call.arguments)
    if not moves or has_tensor_of_scalars:
        return []
    done = moves[0][0] if facts.is_in_place else 0
    rest = tuple(value[done:] if is_a(value, list, tuple) else value for value in call.arguments)
    return [partial(_with_copies, replace(call, arguments=rest), [move[1:] for move in moves])]


def _return_state(optimizer: Optimizer, *_: object) -> None:
    for tensor, device in _lent.pop(id(optimizer), ()):
        tensor.data = copy_of(tensor.detach(), device)


def _with_state_lent(call: Call, optimizer: Optimizer, strays: list[tuple[Tensor, str]]) -> object:
    """A step makes many calls on each piece of state, so that stays beside its parameter until the step ends."""
    if not _step_hooks:
        _step_hooks.append(sys.modules[known.OPTIMIZERS].register_optimizer_step_post_hook(_return_state))
    _lent.setdefault(id(optimizer), []).extend((tensor, device_of(tensor)) for tensor, _ in strays)
    for tensor, device in strays:
        tensor.data = copy_of(tensor.detach(), device)
    return call()


def _in_optimizer_step(call: Call) -> Repair:
    steps = [frame for frame in outwards(sys._getframe(), with_ours=True) if frame.f_code.co_name == "step"]
    optimizer: Optimizer = next(filter(is_optimizer, map(receiver_of, steps)), None)
    if optimizer is None or not hasattr(optimizer, "register_step_post_hook"):
        return []
    strays = [
        (value, device_of(parameter))
        for parameter, state in optimizer.state.items()
        for name, value in items_of(state)
        if is_tensor(parameter) and is_tensor(value) and name != "step" and device_of(value) != device_of(parameter)
    ]
    return [partial(_with_state_lent, call, optimizer, strays)] if strays else []


def _brought_back(result: object, device: str, given: Sequence[object]) -> object:
    made = [each for each in placed_inside(result) if not any(each is operand for operand in given)]
    return _replaced(result, {id(each): copy_of(each, device) for each in made})


def _run_on(call: Call, device: str, wanted: str) -> object:
    """For a generator or a sparse gradient, which cannot be copied. The results go where they were meant to."""
    operands, keywords = call.facts.operands, dict(call.keywords)
    tensors = [each for each in operands if is_tensor(each)]
    if "device" in keywords or not tensors:
        wanted, keywords["device"] = str(keywords.get("device") or wanted), device
    is_leaf = bool(keywords.pop("requires_grad", False))
    result = _with_copies(
        replace(call, keywords=keywords), [(each, device) for each in tensors if device_of(each) != device]
    )
    moved: Any = _brought_back(result, wanted, operands)
    return moved.requires_grad_() if is_leaf else moved


def _made_on_the_cpu(call: Call) -> object:
    return copy_of(replace(call, keywords={})(), str(call.keywords["device"]))


def _admit_lost_write(copy: Tensor, before: Tensor, where: str) -> None:
    if not torch.equal(copy.isnan(), before.isnan()) or bool(((copy != before) & ~copy.isnan()).any()):
        native.notice(f"--keep-going gave NumPy a copy at {where}, so a write to that array did not reach the tensor")


def _as_array(call: Call) -> object:
    copy = copy_of(call.arguments[0].detach(), "cpu")
    array = call.replacing({id(call.arguments[0]): copy})()
    where = str(site_of(map(location_of, outwards(sys._getframe()))))
    weakref.finalize(array, _admit_lost_write, copy, copy.clone(), where)
    return array


def _to_the_cpu(call: Call, explanation: Explanation) -> Repair:
    facts = call.facts
    if facts.name == "pin_memory":
        return [lambda: call.arguments[0]]
    if facts.name == "numpy":
        site = site_at(explanation.stack)
        return [] if site and writes_through_numpy(Sources(), site) else [partial(_as_array, call)]
    on_gpu = [value for value in facts.operands if is_tensor(value) and is_gpu(device_of(value))]
    blamed = explanation.culprit.type.partition("[")[0] if explanation.culprit else ""
    alone = [value for value in reversed(on_gpu) if Placed(value).dtype == blamed][:1]
    return [partial(_with_copies, call, [(value, "cpu") for value in group]) for group in (alone, on_gpu) if group]


def _given_gradients(call: Call, error: Recognized) -> Repair:
    """Autograd checks these before it runs anything. Once it has begun, a pass cannot be taken up again."""
    if call.function.__name__ != "run_backward" or error.parts(BAD_GRADIENT):
        return []
    pairs = [pair for pair in zip(*call.arguments[1:3]) if all(map(is_tensor, pair))]
    moves = [(given, device_of(output)) for output, given in pairs if device_of(given) != device_of(output)]
    return [partial(_with_copies, call, moves)] if moves else []


def _mixed(call: Call, explanation: Explanation) -> Repair:
    facts = call.facts
    if facts.name.startswith("foreach"):
        return _item_by_item(call)
    tensors = [value for value in facts.operands if is_tensor(value)]
    is_sparse = any(call.arguments[at : at + 1] == (True,) for name, at in _SPARSE_FLAGS if name == facts.name)
    if is_sparse:
        home, *others = map(device_of, tensors)
        return [partial(_run_on, call, home, next(filter(is_gpu, [*others, home]), home))]
    devices = [device_of(value) for value in tensors]
    # The explanation may be that of another replica's call.
    has_its_devices = explanation.culprit is not None and explanation.culprit.device in devices
    choices = [explanation.target if has_its_devices else "", current_device(), *devices]
    target = next((device for device in choices if device in devices and device != "cpu"), "cuda")
    if explanation.target == "cpu":
        target = "cpu"
    # Bringing the others to a tensor that is updated keeps its views and its history as they would be.
    written = {device_of(value) for value in tensors if facts.writes(value)} if facts.is_in_place else set()
    at_home = _towards(call, written.pop()) if len(written) == 1 and len(set(devices)) > 1 else []
    return [*at_home, *_towards(call, target)]


def repair_for(call: Call, error: Recognized, explanation: Explanation) -> Repair:
    operands = call.facts.operands
    if error.kind is Kind.GRADIENT or call.function.__name__ == "run_backward":
        return _given_gradients(call, error) if error.kind is Kind.GRADIENT else []
    if error.kind is Kind.GENERATOR:
        generators = [value for value in operands if is_a(value, torch.Generator)]
        wanted = next((device_of(each) for each in operands if is_tensor(each)), error.devices[0])
        return [partial(_run_on, call, device_of(generator), wanted) for generator in generators[:1]]
    if error.kind is Kind.LEGACY_CONSTRUCTOR:
        return [partial(_made_on_the_cpu, call)] if call.function.__name__ == "__new__" and not operands else []
    if explanation.rule != "tensor-device-mismatch" or any(device_of(value) == "meta" for value in operands):
        return []
    if explanation.needs_the_cpu:
        return _to_the_cpu(call, explanation)
    return _in_optimizer_step(call) or _mixed(call, explanation)
