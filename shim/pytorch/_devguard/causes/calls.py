"""The causes that lie in the kind of device: one with no data, a default for the process, or a call for the CPU."""

from __future__ import annotations

import ast

from ..fixes.devices import GiveDevice, SetLoaderOption, UnderDevice
from ..fixes.fix import Fix, Rewrite, Wanted
from ..fixes.moves import CopyToCpu
from ..python.owners import package_of
from ..python.stacks import NO_STACK, Location, passes
from ..python.syntax import called_name
from ..pytorch import known
from ..pytorch.modules import is_saved
from ..pytorch.placement import Default, How
from ..pytorch.tensors import Placed, device_of, is_gpu, is_tensor, placed_inside
from ..pytorch.wordings import Kind
from ..scene.device_code import wanted_at
from ..scene.scene import Argument
from ..source.tree import of_kind
from ..source.values import writes_through_numpy
from .candidates import at_origin, bring_peer, last_resort
from .case import Case, Diagnosis, Holder, cause

_NUMPY, _PINNING = "NumPy conversion", "pin_memory"


def move_exported(site: Location | None, wanted: Wanted) -> Fix:
    advice = (
        f"move the program with torch.export.passes.move_to_device_pass(program, {wanted}) before taking its module, "
        "or export the model on that device."
    )
    return Rewrite(site, wanted=wanted, advice=advice)


@cause("device-frozen-by-export")
def _frozen_by_export(case: Case) -> Diagnosis | None:
    """Exporting or tracing writes each constructor's device into the graph, and moving the module does not change that.
    Fix: Export on the device that is used, or call torch.export.passes.move_to_device_pass."""
    made = next((each for each in case.first.locations[:3] if each.file.startswith(known.GRAPH_FILE)), None)
    keywords = of_kind(ast.keyword, case.scene.sources.of(made).nodes_at(made.line)) if made else []
    if not any(each.arg == "device" and called_name(each.value) == "device" for each in keywords):
        return None
    detail = f"The exported graph makes it on {case.culprit.device}, where the model was when it was exported."
    return Diagnosis([detail], [move_exported(case.scene.own_site, case.wanted(case.scene.own_site))])


@cause("left-on-meta")
def _left_on_meta(case: Case) -> Diagnosis | None:
    """A tensor is still on the meta device, where it has a shape and no data.
    Fix: Load weights with load_state_dict(..., assign=True), or call to_empty and fill them."""
    if case.culprit.device != "meta":
        return None
    detail = "A tensor on the meta device has a shape and no data, so it cannot be moved or read."
    if case.holder in (Holder.NO_MODULE, Holder.ATTRIBUTE):
        return Diagnosis(
            [detail], [at_origin(case) if case.first.is_direct and not case.first.is_move else last_resort(case)]
        )
    owner, wanted = case.scene.namer.of_module(case.route[-1].owner), case.wanted(None)
    assign = "load its values with load_state_dict(..., assign=True): copying into it does nothing."
    fill = f"if no checkpoint has it, call {owner}.to_empty(device={wanted}), then fill it: it holds garbage."
    fixes = [Rewrite(None, owner, wanted, advice=advice) for advice in [assign] * is_saved(case.route[-1]) + [fill]]
    return Diagnosis([detail], fixes, NO_STACK if case.first.site else case.scene.binding_of(case.route[0].owner))


def _leads_to_backward(case: Case, use: Argument) -> bool:
    """Whether the line's result is a loss, which a copy for NumPy would cut off from the weights."""
    source, line = case.scene.sources.of(use.place), use.place.line
    return any(
        "backward" in source.calls_at(later) for later in source.later_uses(source.names_at(line, ast.Store), line)
    )


def _copy_to_cpu(case: Case, given: Argument, also: tuple[Fix, ...] = ()) -> Fix:
    needs_gradient = any(Placed(each).requires_grad for each in placed_inside(given.value))
    detaches = case.scene.error.wording.operation == _NUMPY and needs_gradient
    return CopyToCpu(given.place, given.code, also=also, is_list=given.is_container, detaches=detaches)


def _to_the_cpu(case: Case) -> Fix:
    scene, operation, use = case.scene, case.scene.error.wording.operation, case.scene.use_of(case.culprit)
    if operation == _PINNING and scene.is_inside(known.LOADER):
        return SetLoaderOption(scene.own_site)
    if case.culprit.is_written or use is None:
        return last_resort(case)
    if operation == _NUMPY and case.culprit.is_computed and _leads_to_backward(case, use):
        advice = (
            f"keep NumPy out of the loss at {use.place}, since no gradient passes it: use torch.stack and torch.sum."
        )
        return Rewrite(use.place, use.text, advice=advice)
    if operation == _NUMPY and writes_through_numpy(scene.sources, use.place):
        advice = f"change `{use.text}` with PyTorch's own operators at {use.place}: a write to a copy's array is lost."
        return Rewrite(use.place, use.text, advice=advice)
    # NumPy stops at the first tensor that it cannot read, and would refuse the call's others next.
    others = scene.arguments_beside(use) if operation == _NUMPY else []
    on_gpu = [given for given in others if is_tensor(given.value) and is_gpu(device_of(given.value))]
    return _copy_to_cpu(case, use, tuple(_copy_to_cpu(case, given) for given in on_gpu))


def default_diagnosis(default: Default, what: str, *fixes: Fix | None) -> Diagnosis:
    """Other code may rely on the default, so removing it comes last."""
    advice = f"remove the call of {default.setter}, and pass device= wherever the program relies on it for a GPU."
    detail = f"{default.setter} made {default.device} the default for the whole process, so {what}."
    return Diagnosis([detail], [*fixes, Rewrite(default.site, advice=advice)], default.stack)


@cause("default-device")
def _default_device(case: Case) -> Diagnosis | None:
    """torch.set_default_device or set_default_tensor_type reaches code that expects its tensors on the CPU.
    Fix: Make an exception for that call, or remove the default and pass device= where it is meant."""
    default, scene, site = Default(), case.scene, case.scene.own_site
    if not default.placed(case.first):
        return None
    fixes: list[Fix | None]
    if scene.is_inside(known.CHECKPOINT_ENTRY):
        fixes = [GiveDevice(site, wanted=wanted_at(scene, site, default.device), function="load")]
    elif scene.error.kind is Kind.NEEDS_CPU:
        fixes = [_to_the_cpu(case)]
    elif case.first.is_direct:
        fixes = [bring_peer(case), at_origin(case)]
    else:
        fixes = [bring_peer(case) or UnderDevice(site, wanted=wanted_at(scene, site, "cpu"))]
    found = default_diagnosis(default, f"`{case.culprit.name}` was made there without being asked to be", *fixes)
    return found._replace(related=[(f"`{case.culprit.name}` was made", case.culprit.first_origin)])


@cause("call-needs-the-cpu")
def _call_needs_the_cpu(case: Case) -> Diagnosis | None:
    """NumPy, pinning, or an argument such as `lengths` is given a tensor that is on a GPU.
    Fix: Pass a copy made by .cpu(), or a number from .item()."""
    if case.scene.error.kind is not Kind.NEEDS_CPU:
        return None
    own, fix = case.own, _to_the_cpu(case)
    detail = {
        _NUMPY: "NumPy can only read host memory.",
        _PINNING: "Pinning is for host memory that is about to be copied to a GPU, and this is there already.",
    }.get(case.scene.error.wording.operation, "This argument must be on the CPU, wherever the others are.")
    if own.how is How.LOADED:
        loaded = f"{case.quoted(own)} loaded it onto {case.culprit.device}."
        return Diagnosis([detail, loaded], [fix, GiveDevice(own.call, function="load")])
    if passes(own.locations, known.LOADER) or not own.site:
        return Diagnosis([detail], [fix])
    # What a library computed on the way says less than what it was given.
    use = case.scene.use_of(case.culprit) if package_of(own.site.file) else None
    return Diagnosis([detail], [fix], (Placed(use.value) if use and not use.is_container else case.culprit).origin)
