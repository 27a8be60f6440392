"""Explains a mismatch between operands: finds them, picks the culprit and looks for its cause."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Iterator, Sequence

from ..causes.candidates import at_use
from ..causes.case import Case, Diagnosis, Holder
from ..causes.culprit import blame
from ..causes.lookup import answer
from ..causes.screening import screened
from ..fixes.explanation import Explanation, Related, Row
from ..fixes.fix import Trust
from ..python.frames import Moment
from ..python.stacks import NO_STACK, Stack, from_own_code, site_at
from ..pytorch import known
from ..pytorch.placement import Default, How
from ..pytorch.tensors import Placed, device_of, is_gpu
from ..pytorch.wordings import Kind
from ..scene.scene import Operand, Scene

_CHOSEN_BY_THE_CALL = (How.FACTORY, How.TENSOR_TYPE, How.FROM_NUMPY, How.CURRENT_GPU)
_NEEDS = {Kind.NEEDS_CPU: "the CPU", Kind.NEEDS_GPU: "a GPU", Kind.NO_DATA: "a device with memory"}


def shows_the_fault(kind: Kind, values: Sequence[object]) -> bool:
    devices = {device_of(value) for value in values}
    if kind is Kind.NEEDS_CPU:
        return any(map(is_gpu, devices))
    if kind in (Kind.NEEDS_GPU, Kind.NO_DATA):
        return ("cpu" if kind is Kind.NEEDS_GPU else "meta") in devices
    return len(devices) > 1


def candidates(scene: Scene) -> Iterator[tuple[list[object], bool]]:
    """Each with whether it is certain that these are the operands."""
    yield scene.call.operands, True
    for values in scene.variables_nearby():
        yield values, False


def _may_be_refused(scene: Scene, value: object) -> bool:
    """Step counts and indices rightly stay on the CPU, so they are no sign that the complaint is about devices."""
    placed, wording = Placed(value), scene.error.wording
    if placed.device == "cpu" and wording.needs_evidence:
        is_harmless = placed.is_cpu_scalar and not scene.is_inside(known.COLLECTIVE)
        return not (placed.is_generator or is_harmless or scene.call.accepts_on_cpu(value))
    return not placed.is_generator


def find_operands(scene: Scene) -> tuple[list[Operand], bool]:
    error = scene.error
    named = error.devices if error.kind is Kind.MIXED else []
    for tried, (values, is_certain) in enumerate(candidates(scene)):
        values = [value for value in values if _may_be_refused(scene, value)]
        if not is_certain and len(named) > 1:
            values = [value for value in values if {device_of(value), device_of(value).partition(":")[0]} & {*named}]
        if shows_the_fault(error.kind, values):
            return scene.operands_from(values), is_certain or not scene.operation
        # Evidence is the call's own operands, or else the variables of the code that raised the error.
        has_operands = scene.moment is Moment.IN_CALL and bool(scene.call.operands)
        is_last = tried > (1 if scene.moment is Moment.AT_RAISE else 0)
        if error.wording.needs_evidence and (has_operands or is_last or error.kind is Kind.MENTION):
            break
    return [], False


def row_of(operand: Operand, is_culprit: bool = False) -> Row:
    # A library's wrapper of Module.to is not where a weight was placed.
    origin = from_own_code(operand.origin) if operand.is_weight else operand.origin
    return Row(operand.name, operand.device, operand.type, origin, is_culprit)


def _history(case: Case, origin: Stack) -> Iterator[Related]:
    culprit, own = case.culprit, case.own.site
    if origin != case.first.stack or own is None:
        return
    if case.first.stack != culprit.first_origin:
        yield "That tensor's device was followed", culprit.first_origin
    if culprit.origin != culprit.first_origin and not any(map(own.is_same_line, (case.first.site, case.scene.site))):
        yield f"`{culprit.name}` derives from that tensor, and was itself made", culprit.origin


def _full_name(case: Case) -> str:
    """A variable on the failing line is often just a parameter, or a step away from what has to change."""
    culprit, namer, site = case.culprit, case.scene.namer, case.scene.site_frame
    name = culprit.name
    if namer.in_optimizer(culprit.value):
        return name
    is_local = site is not None and name.partition("[")[0] in site.f_code.co_varnames
    outside = namer.in_callers(culprit.value) if is_local and not case.route else ""
    if outside and outside != name:
        return f"{name} (the caller's {outside})"
    firsts = [relative for relative in case.relatives[1:] if relative.origin == case.first.stack != culprit.origin]
    source = case.held_name or (namer.name(firsts[0], "") if len({first.storage for first in firsts}) == 1 else "")
    # Any activation on a GPU goes back to some weight or input, which says nothing.
    is_news = source and not re.search(rf"(?<!\w){re.escape(source)}(?!\w)", name)
    return f"{name} (from {source})" if is_news and not (culprit.is_computed and is_gpu(culprit.device)) else name


def _library_chose_the_device(case: Case) -> bool:
    """Otherwise a library that made the culprit only followed its caller's devices."""
    return case.holder is not Holder.MODULE if case.route else case.first.how in _CHOSEN_BY_THE_CALL


def _origin_and_related(case: Case, diagnosis: Diagnosis) -> tuple[Stack, list[Related]]:
    choices = (diagnosis.origin, case.first.stack, case.culprit.origin)
    origin = next((stack for stack in choices if site_at(stack)), NO_STACK)
    related = [*diagnosis.related, *_history(case, origin)]
    if not _library_chose_the_device(case) and from_own_code(origin) != origin:
        related.append(("Inside the library it was made", origin))
        followed = case.culprit.followed_origin
        origin = from_own_code(followed if followed and origin == case.culprit.first_origin else origin)
    return origin, related


def explain_culprit(scene: Scene, operands: list[Operand], culprit: Operand, target: str, message: str) -> Explanation:
    case = Case(scene, operands, culprit, target)
    cause, diagnosis, fixes = answer(case)
    origin, related = _origin_and_related(case, diagnosis)
    details, default = list(diagnosis.details), Default()
    if culprit.is_written and culprit.is_tensor and scene.use_of(culprit):
        writes = "may write" if scene.is_inside(known.COLLECTIVE) else "writes"
        details.append(f"The call {writes} to `{culprit.name}`, so a moved copy would take the write in its place.")
    if default and origin != default.stack and target.startswith(default.device):
        related.append((f"The default device became {default.device}", default.stack))
        details.append(f"{default.setter} does not move what was made before it, loaded, or taken from NumPy.")
    row = row_of(culprit, True)._replace(name=_full_name(case))
    return Explanation(
        scene.error.rule,
        message,
        call=scene.operation_name,
        culprit=row._replace(origin=origin),
        operands=[row if operand is culprit else row_of(operand) for operand in operands],
        related=related,
        details=details,
        cause=cause,
        target=target,
        needs_the_cpu=scene.error.kind is Kind.NEEDS_CPU,
    ).offering(fixes, scene.sources)


def _explain_toss_up(scene: Scene, operands: list[Operand]) -> Explanation:
    first = next(operand for operand in operands if not operand.may_stay_on_cpu)
    second = next(operand for operand in operands if operand.device != first.device and not operand.may_stay_on_cpu)
    cases = [Case(scene, operands, moved, kept.device) for moved, kept in ((second, first), (first, second))]
    # Either move is harmless, but only a trial can show which one the rest of the program gets along with.
    moves = [
        replace(move, trust=min(move.trust, Trust.TRIAL)) for case in cases for move in screened(case, [at_use(case)])
    ]
    return Explanation(
        scene.error.rule,
        f"{scene.operation_name} mixes {first.device} and {second.device}",
        f"Make `{first.name}` and `{second.name}` on one device.",
        scene.operation_name,
        operands=[row_of(operand) for operand in operands],
        details=["Nothing says which of them is in the wrong place."],
    ).offering(moves, scene.sources)


def explain_unknown(scene: Scene, reason: str, hint: str) -> Explanation:
    devices = sorted(scene.error.devices, key=lambda device: not is_gpu(device))
    is_mix = len(devices) == 2 and scene.error.kind is Kind.MIXED
    problem = f"mixes {devices[0]} and {devices[1]}" if is_mix else "was given a tensor on the wrong device"
    details = [f"The operands are unknown: {reason}.", f"PyTorch said: {scene.error.headline}"]
    return Explanation(scene.error.rule, f"{scene.operation_name} {problem}", hint, details=details)


def explain_operands(scene: Scene, operands: list[Operand], is_certain: bool) -> Explanation | None:
    operation = scene.operation_name
    if not operands:
        hint = "Check the .device of each tensor that this line uses."
        return None if scene.error.wording.needs_evidence else explain_unknown(scene, "they are not in reach", hint)
    scene = scene.seen_as(Kind.MIXED) if scene.error.kind is Kind.MENTION else scene
    culprit, target = blame(scene, operands, Default())
    if culprit is None:
        found = _explain_toss_up(scene, operands)
    else:
        needs = _NEEDS.get(scene.error.kind)
        first, second = sorted([target, culprit.device], key=lambda device: not is_gpu(device))
        problem = f"needs `{culprit.name}` on {needs}, but it is on {culprit.device}"
        message = f"{operation} {problem}" if needs else f"{operation} mixes {first} and {second}"
        found = explain_culprit(scene, operands, culprit, target, message)
    if not is_certain:
        found = found._replace(details=["These are the tensors that the code has at hand.", *found.details])
    return found
