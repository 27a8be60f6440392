"""Gathers what there is to know at the moment of an error: the call, its operands and their names."""

from __future__ import annotations

import ast
import copy
from collections import Counter
from functools import cached_property
from itertools import chain, islice
from types import FrameType
from typing import Iterable, NamedTuple, Sequence

from .. import native
from ..python.frames import Moment, location_of, receiver_of, values_in, variables_of
from ..python.objects import items_of, values_of
from ..python.owners import is_own, is_torch, is_users
from ..python.stacks import NO_STACK, Code, Location, Stack, forwarding_depth, passes, stack_at
from ..python.value_stack import Operation, current_operation
from ..pytorch import failed_call, known, process
from ..pytorch.failed_call import FailedCall
from ..pytorch.modules import members_by_name, submodules_of
from ..pytorch.placement import Placement, deciding_placement
from ..pytorch.references import Link, References, Via
from ..pytorch.tensors import UNTRACKED, Placed, device_of, is_module, is_placed, is_tensor, placed_inside
from ..pytorch.wordings import Kind, Recognized, Wording
from ..source.running import operand_nodes
from ..source.tree import Sources, names_in
from ..source.values import is_assigned_into
from .naming import Namer

_MAX_OPERANDS_PER_DEVICE = 4
_MAX_FRAMES_BELOW_SITE = 24
_MAX_CANDIDATES = 20_000


class Argument(NamedTuple):
    """An expression of the call that one of the user's frames is in the middle of."""

    value: object
    place: Location
    text: str  # It may be cut short.
    code: str  # A method call can follow it.

    @property
    def is_container(self) -> bool:
        return not is_placed(self.value)


class StandIn(NamedTuple):
    """What is known of a tensor that torch.compile has yet to make."""

    name: str
    origin: Stack
    first_origin: Stack


class Operand(Placed):
    def __init__(self, value: object, scene: Scene, position: int, stand_in: StandIn | None = None) -> None:
        super().__init__(value)
        self.expression = next((given.text for given in scene.site_arguments if given.value is value), "")
        # How a module holds it, or holds the tensor that it is a view of.
        self.route: list[Link] = scene.module_route(self)
        self.is_weight = bool(self.route) and self.route[-1].via in (Via.PARAMETER, Via.BUFFER)
        places = [given.place for given in scene.site_arguments if given.value is value]
        is_target = any(is_assigned_into(scene.sources.of(place), place) for place in places)
        self.is_written = scene.call.writes(value) or is_target or scene.is_inside(known.COLLECTIVE)
        is_harmless = self.is_cpu_scalar and not scene.is_inside(known.COLLECTIVE)
        self.may_stay_on_cpu = is_harmless or (self.device == "cpu" and scene.call.accepts_on_cpu(value))
        if stand_in:
            self.name, self.origin, self.first_origin = stand_in
            self.deciding = Placement(self.first_origin, self.device)
            return
        if not self.origin:
            self.origin = self.first_origin = scene.binding_of(value)
        self.deciding = deciding_placement(self, scene.is_inside(known.LOADER))
        self.name = scene.namer.name(self, self.expression) or scene.name_of_temporary(self) or f"operand {position}"


class Scene:
    def __init__(self, error: Recognized, frames: list[FrameType], moment: Moment) -> None:
        self.error = error
        self.frames = frames
        self.moment = moment
        self.locations = [location_of(frame) for frame in frames]
        self.forwarding_depth = forwarding_depth(self.locations)
        self._callers = frames[self.forwarding_depth :]
        self.site_frame = next((frame for frame in self._callers if is_users(frame.f_code.co_filename)), None)
        self.site = location_of(self.site_frame) if self.site_frame else None
        # The innermost line that is no installed library's.
        self._own_frame = next((frame for frame in self._callers if is_own(frame.f_code.co_filename)), self.site_frame)
        self.own_site = location_of(self._own_frame) if self._own_frame else None
        self.sources = Sources()
        self.operation = self._failed_operation()
        self.call = self._failed_call()
        inner = self.locations[0].function if self.locations and not is_users(self.locations[0].file) else ""
        self.is_in_graph = any(place.file.startswith(known.GRAPH_FILE) for place in self.locations[:2])
        inner = "an operator of the graph" if self.is_in_graph else inner or "a check" * (moment is Moment.AT_RAISE)
        self.operation_name = error.wording.operation or self.call.name or error.operator or inner or "an operator"

    @classmethod
    def now(cls) -> Scene:
        """For a bug that raises no error."""
        return cls(Recognized(Wording(Kind.MENTION, ""), "", ""), process.running_frames(), Moment.AFTERWARDS)

    @property
    def stack(self) -> Stack:
        return native.intern_frames(self.locations)

    def seen_as(self, kind: Kind | None = None, name: str = "") -> Scene:
        """A copy, for a reader that knows better what kind of error it is, or which operation failed."""
        seen = copy.copy(self)
        seen.error, seen.operation_name = self.error.taken_as(kind or self.error.kind), name or self.operation_name
        return seen

    def _failed_operation(self) -> Operation | None:
        if self.moment is Moment.AFTERWARDS or not self.frames:
            return None
        found = current_operation(self.frames[0], UNTRACKED) if self.moment is Moment.IN_CALL else None
        # PyTorch's own Python may lie between an operator and its failure: a mode, a decomposition, __rsub__.
        for frame in self._callers[:_MAX_FRAMES_BELOW_SITE]:
            operation = current_operation(frame, UNTRACKED) if frame is not self.frames[0] else None
            if operation and failed_call.is_operator(operation):
                found = operation
            if frame is self.site_frame:
                break
        return found

    def _failed_call(self) -> FailedCall:
        seen = failed_call.from_value_stack(self.operation) if self.operation else FailedCall()
        if self.moment is not Moment.IN_CALL or (self.operation and failed_call.is_operator(self.operation)):
            return seen
        parsed = failed_call.from_parser()
        return parsed if parsed.operands else seen

    # These cost more, and an error that turns out to be about something else needs none of them.

    @cached_property
    def has_several_ranks(self) -> bool:
        return process.has_several_ranks(self.locations)

    @cached_property
    def replica_device(self) -> str:
        """The GPU of the DataParallel replica that failed, or an empty string."""
        return process.current_device() if self.is_inside(known.REPLICA) else ""

    @cached_property
    def references(self) -> References:
        return References(self._callers)

    @cached_property
    def namer(self) -> Namer:
        names = self.sources.of(self.site).names_at(self.site.line) if self.site else set()
        return Namer(self.references, self.site_frame, {name.lstrip(".") for name in names})

    @cached_property
    def site_arguments(self) -> list[Argument]:
        return self._arguments_of(self.site_frame)

    @cached_property
    def site_keywords(self) -> Sequence[str]:
        """Those of the failed call, as the user's line gave them, before a mode added any."""
        is_in_call = self.moment is Moment.IN_CALL
        operation = current_operation(self.site_frame, UNTRACKED) if self.site_frame and is_in_call else None
        if operation and operation.instruction.opname == "CALL_FUNCTION_EX":
            return [str(name) for value in operation.arguments[1:] for name, _ in items_of(value)]
        return operation.keywords if operation else []

    @cached_property
    def _own_arguments(self) -> list[Argument]:
        return self._arguments_of(self._own_frame) if self._own_frame is not self.site_frame else []

    def arguments_for(self, operand: Operand) -> list[Argument]:
        """The expressions that gave the operand itself: to the failed call, and to the library that made that call."""
        return [given for given in (*self.site_arguments, *self._own_arguments) if given.value is operand.value]

    def arguments_beside(self, argument: Argument) -> list[Argument]:
        """The other expressions of the same call."""
        call = self._own_arguments if any(argument is given for given in self._own_arguments) else self.site_arguments
        return [given for given in call if given is not argument]

    def _arguments_of(self, frame: FrameType | None) -> list[Argument]:
        is_in_call = self.moment is Moment.IN_CALL or (self.moment is Moment.AT_RAISE and frame is not self.frames[0])
        operation = current_operation(frame, UNTRACKED) if frame and is_in_call else None
        if frame is None or operation is None:
            return []
        place = location_of(frame)
        source = self.sources.of(place)
        return [
            Argument(value, source.place_of(node, place.function), source.text_of(node), source.atom_of(node))
            for value, node in operand_nodes(source, frame, operation)
            if any(True for _ in placed_inside(value))
        ]

    def use_of(self, operand: Operand) -> Argument | None:
        """The expression that brought the operand to the call: in the user's own code, if it came from there."""

        def is_source(value: object) -> bool:
            given = Placed(value)
            is_akin = given.device == operand.device and given.deciding_origin == operand.deciding_origin != 0
            return is_akin and not operand.route

        for arguments in (self._own_arguments, self.site_arguments):
            for matches in (lambda value: value is operand.value, is_source):
                found = [given for given in arguments if any(map(matches, placed_inside(given.value)))]
                if found:
                    return min(found, key=lambda given: given.is_container)
        return None

    def name_of_temporary(self, operand: Operand) -> str:
        """For what PyTorch's own code made or holds, and the user has no name for."""
        if self.is_inside(known.CHECKPOINT_ENTRY):
            return "the empty tensor that torch.load fills" if operand.is_tensor else "the checkpoint's data"
        samples = [sample for batch in values_in(self.frames, known.COLLATION) for sample in values_of(batch)]
        for holder, contents in (("batch", values_in(self.frames, known.PINNING)), ("sample", samples)):
            for key, item in chain.from_iterable(map(items_of, contents)):
                if item is operand.value and type(key) in (int, str):
                    return f"{holder}[{key!r}]"
        use = self.use_of(operand)
        inside = [variable.name for variable in self.references.variables(operand.value)]
        return use.text if use and not use.is_container else next(iter(inside), self.call.position_of(operand.value))

    def is_inside(self, *codes: Code) -> bool:
        return passes(self.locations, *codes)

    def is_in_backward(self) -> bool:
        """Whether one of autograd's built-in functions failed, which have no frame."""
        return passes(self.locations[:1], known.BACKWARD)

    def running_modules(self) -> list[object]:
        return list(filter(is_module, map(receiver_of, self.frames)))

    def is_calling(self, module: object) -> bool:
        """Whether the module was called as a whole, so that its hooks ran."""
        return any(
            location_of(frame).is_in(known.MODULE_CALL) and receiver_of(frame) is module for frame in self.frames
        )

    def is_shared(self, module: object) -> bool:
        return sum(link.via is Via.SUBMODULE for link in self.references.links_to(module)) > 1

    def wrapped_module(self) -> object:
        """The module that a parallel wrapper is being given or is running, or None."""
        name, frames = (
            known.WRAPPER.variables[0],
            [frame for frame in self.frames if is_torch(frame.f_code.co_filename)],
        )
        given = ((variables_of(frame).get(name), submodules_of(receiver_of(frame)).get(name)) for frame in frames)
        return next((each for pair in given for each in pair if is_module(each)), None)

    def variables_nearby(self) -> Iterable[list[object]]:
        """Ever less certain candidates for the operands: each frame's variables, out to those on the failing line."""
        for frame in self.frames:
            variables = variables_of(frame, UNTRACKED)
            if frame is self.site_frame and not (frame is self.frames[0] and self.moment is Moment.AT_RAISE):
                names = self.namer.names_at_site
                roots = [value for name, value in {**frame.f_globals, **variables}.items() if name in names]
                members = [value for root in roots for name, value in members_by_name(root).items() if name in names]
                yield list(placed_inside([*roots, *members]))
                return
            if frame is self.frames[0] and self.moment is Moment.AT_RAISE:
                yield self._tested_before_raising(variables)
                # In the user's own code, only a test of the tensors themselves shows that the error is about them.
                if is_own(frame.f_code.co_filename):
                    return
            yield list(placed_inside(list(variables.values())))

    def _tested_before_raising(self, variables: dict[str, object]) -> list[object]:
        """The tensors that the `if` or the `assert` around the raise names, as in `mask.starts.device != x.device`."""
        around = self.sources.of(self.locations[0]).enclosing(self.locations[0].line)
        names = names_in([each.test for each in around if isinstance(each, (ast.If, ast.Assert))][-1:])
        roots = [value for name, value in variables.items() if name in names]
        members = [value for root in roots for name, value in members_by_name(root).items() if f".{name}" in names]
        return list(placed_inside([*roots, *members]))

    def operands_from(self, values: Iterable[object]) -> list[Operand]:
        """A foreach operator has thousands, so only the first few on each device are looked at."""
        chosen: dict[int, object] = {}
        counts: Counter[tuple[str, bool]] = Counter()
        for value in islice(values, _MAX_CANDIDATES):
            placed = Placed(value)
            group = (placed.device, placed.is_cpu_scalar)
            if id(value) not in chosen and counts[group] < _MAX_OPERANDS_PER_DEVICE:
                counts[group] += 1
                chosen[id(value)] = value
        return [Operand(value, self, position) for position, value in enumerate(chosen.values(), 1)]

    def module_route(self, placed: Placed) -> list[Link]:
        candidates = [placed.value, *self.references.sharing_storage(placed.storage)]
        return next(filter(None, map(self.references.route_through_modules, candidates)), [])

    def relatives(self, operand: Operand) -> list[Placed]:
        """The operand, and the live tensors on its device that go back to the same deciding call, its own foremost."""
        root, found = operand.deciding.stack, []
        for tensor in self.references.tensors if root else ():
            record = native.block_at(native.storage_of(tensor))
            if record and root in record[1:3] and tensor is not operand.value and device_of(tensor) == operand.device:
                found.append(Placed(tensor))
        return [operand, *sorted(found, key=lambda relative: relative.origin != root)]

    def _supplier_of(self, place: Location) -> Location | None:
        """If a constructor only stores an argument there: the one call of its class in the user's running files."""
        built = self.sources.of(place).class_that_stores(place.line)
        files = {each.file: each for each in self.locations if is_own(each.file)} if built else {}
        calls = [(each.file, line) for each in files.values() for line in self.sources.of(each).calls_of(built)]
        return Location("", *calls[0]) if len(calls) == 1 else None

    def assignment_of(self, name: str, locations: Sequence[Location], site: Location | None = None) -> Location | None:
        """The nearest statement that stores the attribute, in the user's own code or at `site`."""
        for place in locations:
            is_readable = is_own(place.file) or place == site
            if lines := self.sources.of(place).bindings(f".{name}", place.line) if is_readable else []:
                return Location(place.function, place.file, min(lines, key=lambda line: abs(line - place.line)))
        return None

    def binding_of(self, value: object) -> Stack:
        """For what the shim has no record of, such as a module, a list or a sparse tensor: its one binding."""
        variables = [variable for variable in self.references.variables(value) if variable.is_users]
        places = [(variable.name, variable) for variable in reversed(variables)]
        for link in self.references.links_to(value):
            for holder in filter(lambda variable: variable.is_users, self.references.variables(link.owner)):
                places.append((holder.name if link.via is Via.ITEM else f".{link.key}", holder))
        for name, variable in sorted(places, key=lambda place: not place[1].is_own):
            place = location_of(variable.frame)
            lines = self.sources.of(place).bindings(name, 0 if variable.is_global else place.line)
            if len(lines) == 1:
                if supplier := self._supplier_of(place._replace(line=lines[0])) if name.startswith(".") else None:
                    return stack_at(supplier)
                function = "" if name.startswith(".") else "<module>" if variable.is_global else place.function
                return stack_at(Location(function, place.file, lines[0]))
        is_made_here = is_tensor(value) and not places and any(given.value is value for given in self.site_arguments)
        return self.stack if is_made_here else NO_STACK
