"""Explains `tensor-device-mismatch`, including the errors that have no ordinary operands to go by."""

from __future__ import annotations

import ast

import torch

from ..causes.calls import default_diagnosis, move_exported
from ..causes.case import Diagnosis
from ..fixes.devices import GiveDevice, ReplaceConstructor, SetLoaderOption
from ..fixes.explanation import Explanation, Row, explains
from ..fixes.fix import Rewrite, Trust, Wanted
from ..fixes.moves import DrawThenMove
from ..python.frames import span_of
from ..python.objects import is_a
from ..python.stacks import below_site, site_at
from ..pytorch import known, wordings
from ..pytorch.modules import registered_tensors
from ..pytorch.placement import Default
from ..pytorch.tensors import device_of, is_gpu, is_tensor
from ..pytorch.wordings import Kind
from ..scene.compiled import stack_of_node, traced_node, traced_operands
from ..scene.device_code import wanted_at
from ..scene.scene import Scene
from ..source.running import running_node
from . import backward, torchscript
from .operands import candidates, explain_culprit, explain_operands, find_operands, row_of


@explains("generator-on-other-device")
def explain_generator(scene: Scene) -> Explanation:
    """A torch.Generator serves only tensors on its own kind of device, and cannot be moved.
    Fix: Draw the numbers on its device and move them, or make it with device=."""
    wanted, given = [*scene.error.devices, "another device", "another device"][:2]
    values = next((values for values, _ in candidates(scene) if any(is_a(v, torch.Generator) for v in values)), [])
    operands, operation, default = scene.operands_from(values), scene.operation_name, Default()
    generator = next((operand for operand in operands if operand.is_generator), None)
    culprit = row_of(generator, True) if generator else Row("generator", given, "generator", is_culprit=True)
    remake = GiveDevice(site_at(culprit.origin), culprit.name, wanted_at(scene, None, wanted), function="Generator")
    is_direct = all(place.is_in(*known.MODE_WRAPPERS) for place in below_site(scene.locations))
    call = scene.site._replace(span=span_of(scene.site_frame)) if scene.site and scene.site_frame else None
    draw = DrawThenMove(call, trust=Trust.SAFE if is_direct else Trust.ADVICE)
    fixes = [remake] if scene.call.is_in_place or scene.call.outputs is not None else [draw, remake]
    found = Diagnosis(["A generator only serves tensors on its own kind of device, and cannot be moved."], fixes)
    has_device = "device" in scene.site_keywords or any(map(is_tensor, scene.call.operands))
    if is_by_default := bool(default) and default.device.startswith(wanted) and not has_device:
        trust = Trust.TRIAL if scene.is_inside(known.SAMPLER) else Trust.ADVICE
        local = SetLoaderOption(scene.own_site, "", remake.wanted, trust) if scene.is_inside(known.LOADER) else remake
        drawn = draw if is_direct and draw in fixes else None
        found = default_diagnosis(default, f"{operation} runs there, but its generator is on {given}", drawn, local)
    return Explanation(
        scene.error.rule,
        f"{operation} on {wanted} was given a generator on {given}",
        call=operation,
        culprit=culprit._replace(origin=found.origin or culprit.origin),
        operands=[row_of(operand, operand is generator) for operand in operands if generator],
        details=found.details,
        cause="default-device" if is_by_default else "",
    ).offering([*filter(None, found.fixes)], scene.sources)


@explains("legacy-constructor")
def explain_legacy_constructor(scene: Scene) -> Explanation:
    """torch.Tensor(...) and torch.FloatTensor(...) make tensors only on the device that their type stands for.
    Fix: Use torch.tensor, torch.as_tensor or torch.empty."""
    given, name, asked, holder, is_sizes = next(iter(scene.call.arguments), None), "torch.Tensor(...)", "", "...", False
    place = scene.site
    if scene.site and scene.operation and scene.site_frame is scene.frames[0]:
        source = scene.sources.of(scene.site)
        if isinstance(call := running_node(source, scene.frames[0], scene.operation.instruction), ast.Call):
            place = source.place_of(call, scene.site.function)
            name, is_sizes = source.text_of(call), len(call.args) > 1 or is_a(given, torch.Size)
            asked = next((source.text_of(each.value) for each in call.keywords if each.arg == "device"), "")
            holder = asked or ("" if is_tensor(given) else holder)
    # as_tensor keeps a tensor's gradient, and the old constructors take numbers as sizes.
    function = "as_tensor" if is_tensor(given) else "empty" if is_sizes else "tensor"
    is_certain = asked and (is_tensor(given) or type(given) is list)
    return Explanation(
        scene.error.rule,
        f"`{name}` can only make tensors on the device that its type stands for",
        culprit=Row(name, origin=scene.stack, is_culprit=True),
        details=[f"PyTorch said: {scene.error.headline}"],
    ).offering(
        [ReplaceConstructor(place, wanted=Wanted(holder=holder), function=function, takes_data=bool(is_certain))],
        scene.sources,
    )


def _explain_wrapped_module(scene: Scene) -> Explanation | None:
    operands = scene.operands_from(registered_tensors(scene.wrapped_module()))
    named = [f"cuda:{index}" for index in scene.error.parts(wordings.WRAPPERS_GPU)]
    target = next(filter(is_gpu, [*named, *(operand.device for operand in operands), "cuda"]))
    target = "cpu" if scene.error.parts(wordings.OFFLOADING) else target
    strays = [operand for operand in operands if operand.device != target]
    if not strays:
        return None
    shown = [*[operand for operand in operands if operand.device == target][:1], *strays[:2]]
    message = (
        f"{scene.operation_name} needs the whole module on {target}, but `{strays[0].name}` is on {strays[0].device}"
    )
    return explain_culprit(scene, shown, strays[0], target, message)


def _explain_traced(scene: Scene, node: torch.fx.Node) -> Explanation | None:
    operands, name = traced_operands(scene, node), str(getattr(node.target, "__name__", node.target))
    is_mixed = len({operand.device for operand in operands}) > 1
    found = explain_operands(scene.seen_as(name=name), operands if is_mixed else [], True)
    return found and found.after("torch.compile was tracing the line", stack_of_node(scene, node))


@explains("copy-during-capture")
def _explain_hidden_copy(scene: Scene) -> Explanation:
    """A line copies between the host and a GPU during a graph capture, as torch.tensor or a list of indices does.
    Fix: Make that tensor on the GPU before the capture, and read results after it."""
    is_download = scene.call.name in ("cpu", "to", *known.READERS)
    advice = (
        "keep the result on the GPU, and copy it to the host after the graph's replay."
        if is_download
        else "make this line's list or array into a tensor on the GPU once, before the capture, and use that here."
    )
    return Explanation(
        scene.error.rule,
        f"a graph capture cannot copy {'to' if is_download else 'from'} the host",
        culprit=Row("the copy", origin=scene.stack, is_culprit=True),
        details=["A graph is replayed without running Python, so it can copy only pinned memory that outlives it."],
    ).offering([Rewrite(scene.site, advice=advice)], scene.sources)


def _explain_assertion_of_graph(scene: Scene, frozen: str, given: str) -> Explanation:
    """Exporting guards each conversion with the device that it saw."""
    return Explanation(
        scene.error.rule,
        f"the exported graph expects a tensor on {frozen}, and was given one on {given}",
        culprit=Row("the exported graph", frozen, "", scene.stack, True),
        details=["It keeps the devices that the model had when it was exported, and moving its module changes none."],
        cause="device-frozen-by-export",
    ).offering([move_exported(scene.own_site, wanted_at(scene, scene.own_site, given))], scene.sources)


def explain_mismatch(scene: Scene) -> Explanation | None:
    error = scene.error
    if torchscript.script_called(scene) or error.is_from_torchscript:
        return torchscript.explain_torchscript(scene)
    if scene.is_in_graph and len(asserted := error.parts(wordings.ASSERTED_DEVICES)) == 2:
        return _explain_assertion_of_graph(scene, *asserted)
    if scene.is_in_backward():
        return None if error.wording.needs_evidence else backward.explain_built_in(scene)
    if wrapped := _explain_wrapped_module(scene) if error.kind is Kind.WRAPPED_MODULE else None:
        return wrapped
    if (node := traced_node(scene)) is not None:
        return _explain_traced(scene, node)
    # A message that expects one device and got another is about their kind, if the operands are all on one.
    devices, named = {device_of(value) for value in scene.call.operands}, error.devices
    if (
        error.kind is Kind.MIXED
        and len(devices) == 1
        and len(named) == 2
        and not error.parts(wordings.ASKS_FOR_ONE_DEVICE)
    ):
        on_gpu = is_gpu(devices.pop())
        if named[0] == "cpu" if on_gpu else is_gpu(named[0]):
            scene = scene.seen_as(Kind.NEEDS_CPU if on_gpu else Kind.NEEDS_GPU)
    operands, is_certain = find_operands(scene)
    if error.wording is wordings.CAPTURED_COPY and not (operands and is_certain):
        return _explain_hidden_copy(scene)
    return explain_operands(scene, operands, is_certain)
