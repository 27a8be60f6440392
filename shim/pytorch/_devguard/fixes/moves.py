"""The fixes that insert a move."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from ..python.syntax import called_name, parse
from ..source.editor import Editor, require
from ..source.tree import ATOMS, name_of, names_in, of_kind, receiver_in
from ..source.values import is_pure, may_be_no_tensor, must_be_tensor, written_by
from .fix import Fix


def _variables_in(code: str) -> set[str]:
    return {node.id for node in of_kind(ast.Name, ast.walk(parse(code)))}


def _follow_with(editor: Editor, subject: str, code: str) -> None:
    statement = editor.statement(ast.Expr, ast.Assign)
    for name in require(_variables_in(subject)):
        require(any(line < statement.lineno for line in editor.source.bindings(name, statement.lineno)))
    editor.insert_after(statement, code)


@dataclass(frozen=True)
class MoveAtUse(Fix):
    """The failing call alone gets a copy. The place is its operand's expression."""

    operation, is_at_use = "insert-move", True
    is_list: bool = False
    crosses_over: bool = False  # From one part of a split model to the next.
    copy: str = ""  # A variable that holds the copy already.
    may_be_no_tensor: bool = False  # In another call.

    def words(self) -> str:
        if self.copy:
            return f"use the copy `{self.copy}` at {self.at}, in place of `{self.subject}`."
        if self.is_list:
            return f"move each tensor in `{self.subject}` where they are used, at {self.at}, with .to({self.wanted})."
        where = "crosses over" if self.crosses_over else "is used"
        when = ", if it is a tensor" * self.may_be_no_tensor
        return f"move it where it {where}, at {self.at}{when}: {self.subject}.to({self.wanted})"

    def edit(self, editor: Editor) -> None:
        given = editor.expression()
        if self.copy:
            return editor.replace(given, self.copy)
        move, needed = f".to({self.wanted.for_edit})", _variables_in(self.wanted.for_edit)
        if not self.is_list:
            require(must_be_tensor(editor.source, given) or not may_be_no_tensor(editor.source, given, given.lineno))
            return editor.surround(given, "", move, needs_atom=True)
        if isinstance(given, ast.ListComp):
            require(not needed & names_in(loop.target for loop in given.generators))
            return editor.surround(given.elt, "", move, needs_atom=True)
        require("each" not in needed)
        return editor.surround(given, f"[each{move} for each in ", "]", needs_atom=True)


@dataclass(frozen=True)
class CopyToCpu(MoveAtUse):
    takes_device = False
    detaches: bool = False

    def words(self) -> str:
        if self.is_list:
            return f"put copies into `{self.subject}` where it is filled: .detach().cpu(), or .item() for a number."
        return f"pass a copy on the CPU at {self.at}: {self.subject}{'.detach()' * self.detaches}.cpu()"

    def edit(self, editor: Editor) -> None:
        given, source = editor.expression(), editor.source
        if self.is_list:
            calls = of_kind(ast.Call, ast.walk(source.scope_of("", given.lineno)))
            fills = [call for call in calls if name_of(receiver_in(call)) == self.subject]
            items = [item for call in fills if called_name(call) == "append" for item in call.args]
            given, *others = require([item for item in items if not isinstance(item, ast.Constant)])
            require(not others and not isinstance(given, (ast.List, ast.Tuple)))
        require(not may_be_no_tensor(source, given, given.lineno))
        editor.surround(given, "", f"{'.detach()' * self.detaches}.cpu()", needs_atom=True)


class MoveResult(Fix):
    """The place is the call that makes the tensor. One that draws random numbers thereby keeps them."""

    operation, changes_origin, leaves_a_copy = "insert-move", True, True

    def words(self) -> str:
        return f"move it as it is made: add .to({self.wanted}) at {self.at}."

    def edit(self, editor: Editor) -> None:
        call = editor.call()
        # A tensor from NumPy sees later writes to its array, and a copy would not.
        arrays = set(map(editor.code_of, call.args)) if called_name(call) == "from_numpy" else set()
        written = of_kind(ast.expr, filter(None, map(written_by, editor.source.used_nodes(call.lineno))))
        later = [part for node in written if node.lineno > call.lineno for part in of_kind(ast.expr, ast.walk(node))]
        require(arrays.isdisjoint(map(editor.code_of, later)))
        editor.surround(call, "", f".to({self.wanted.for_edit})")


class AddOutOfPlace(Fix):
    """The place is the call that starts a sum. A 0-dim tensor on the CPU can join any other, but not take it in."""

    operation, takes_device = "rewrite", False

    def words(self) -> str:
        return f"let the sum go where its terms are: write `{self.subject} = {self.subject} + ...` for each `+=`."

    def edit(self, editor: Editor) -> None:
        name, start = self.subject, editor.statement(ast.Assign)
        require(start.value is editor.call() and list(map(name_of, start.targets)) == [name])
        nodes = list(ast.walk(editor.source.scope_of("", start.lineno)))
        sums = require([each for each in of_kind(ast.AugAssign, nodes) if name_of(each.target) == name])
        # Whatever took the tensor earlier would no longer see the sum.
        reads = [each.lineno for each in of_kind(ast.Name, nodes) if name_of(each, ast.Load) == name]
        require(all(line > each.lineno for line in reads for each in sums))
        for each in sums:
            is_tight = isinstance(each.value, ATOMS) or isinstance(getattr(each.value, "op", None), (ast.Mult, ast.Div))
            editor.replace_target(each, f"{name} = {name} + " + "(" * (not is_tight), ")" * (not is_tight))


class DrawThenMove(Fix):
    """The place is a call that is given a generator of another device."""

    operation, takes_device, is_at_use = "insert-move", False, True

    def words(self) -> str:
        return f"draw the numbers on the generator's device at {self.at}, and move the result."

    def edit(self, editor: Editor) -> None:
        call = editor.call()
        keywords = {each.arg: each.value for each in call.keywords}
        generator = require(keywords.get("generator"))
        require(is_pure(generator) and "requires_grad" not in keywords)
        is_like = called_name(call).endswith("_like") and "device" not in keywords
        target = next(iter(call.args), None) if is_like else keywords.get("device")
        source, is_optional = editor.code_of(generator), may_be_no_tensor(editor.source, generator, call.lineno)
        if target is None:
            # The default device has no name here, so the line must move the result already.
            moves = [each for each in editor.calls_in_file() if receiver_in(each) is call and called_name(each) == "to"]
            require(not is_optional and any(given.arg == "device" for move in moves for given in move.keywords))
            return editor.set_keyword(call, "device", f"{source}.device")
        require(is_pure(target))
        device = editor.code_of(target) + ".device" * is_like
        editor.set_keyword(call, "device", f"{device} if {source} is None else " * is_optional + f"{source}.device")
        return editor.surround(call, "", f".to({device})")


class MoveVariable(Fix):
    """The place is a statement after which it is stale."""

    operation, changes_origin, leaves_a_copy = "insert-move", True, True

    def _assignment(self, device: object) -> str:
        return f"{self.subject} = {self.subject}.to({device})"

    def words(self) -> str:
        return f"move it yourself before it is used: {self._assignment(self.wanted)}"

    def edit(self, editor: Editor) -> None:
        _follow_with(editor, self.subject, self._assignment(self.wanted.for_edit))


class MoveBatch(MoveVariable):
    """The place is the loop or the assignment that gives the batch."""

    is_for_batch = True

    def words(self) -> str:
        return f"move it with the rest of its batch, at the top of the loop: {self._assignment(self.wanted)}"

    def edit(self, editor: Editor) -> None:
        require(editor.can_assign(self.subject))
        require(self.subject in editor.source.names_at(editor.place.line, ast.Store))
        statement, code = editor.statement(ast.For, ast.Assign), self._assignment(self.wanted.for_edit)
        if isinstance(statement, ast.For):
            return editor.insert_before(statement.body[0], code)
        return editor.insert_after(statement, code)


@dataclass(frozen=True)
class KeepMove(Fix):
    """The place is a move whose result is dropped."""

    operation, takes_device, leaves_a_copy = "insert-move", False, True
    value: str = ""  # The code that the subject is to be assigned.
    is_in_loop: bool = False

    def words(self) -> str:
        what = "copies back into the container" if self.is_in_loop else "copy that it returns"
        return f"assign the {what}: {self.subject} = {self.value}"

    def edit(self, editor: Editor) -> None:
        require(editor.can_assign(self.subject))
        if self.is_in_loop:
            assignment, loop = editor.statement(ast.Assign), editor.innermost(ast.For)
            require(loop.body == [assignment] and not loop.orelse)
            move, target = editor.code_of(assignment.value), editor.code_of(loop.target)
            return editor.replace_loop(loop, f"{self.subject} = [{move} for {target} in {editor.code_of(loop.iter)}]")
        statement = editor.statement(ast.Expr)
        require(editor.code_of(require(receiver_in(statement.value))) == self.subject)
        return editor.surround(statement, f"{self.subject} = ", "")


@dataclass(frozen=True)
class MoveModule(Fix):
    """The place is the line that binds the module or builds a nameless one, or the one that took it to the CPU."""

    operation = "insert-move"
    is_return: bool = False
    follows_registering: bool = False  # A move that is there already will then reach the layers.
    may_be_done: bool = False  # A module with no tensors of its own shows no move.

    def words(self) -> str:
        move = f"{self.subject}.to({self.wanted})"
        if self.is_return:
            return f"move it back when {self.at} is done with the CPU: {move}. Saving a state_dict() needs no move."
        return f"move it before it is used{', unless you do already' * self.may_be_done}: {move}"

    def edit(self, editor: Editor) -> None:
        if self.is_return:
            # A move that is a statement of its own is for the lines after it.
            require(editor.statement(ast.Expr).value is not editor.call())
            return _follow_with(editor, self.subject, f"{self.subject}.to({self.wanted.for_edit})")
        calls = of_kind(ast.Call, editor.source.nodes_at(editor.place.line))
        if built := [call for call in calls if self.subject == f"{called_name(call)}(...)"]:
            require(len(built) == 1)
            return editor.surround(built[0], "", f".to({self.wanted.for_edit})")
        statement = editor.statement(ast.Assign)
        target, value = statement.targets[0], statement.value
        if isinstance(target, ast.Attribute) and called_name(value) == "Parameter":
            return editor.insert_after(statement, f"{editor.code_of(target.value)}.to({self.wanted.for_edit})")
        require(f".{self.subject}".endswith("." + (name_of(target).lstrip(".") or editor.code_of(target))))
        if not (self.follows_registering and called_name(value) in ("to", "cuda")):
            editor.surround(value, "", f".to({self.wanted.for_edit})", needs_atom=True)
        return None


class MoveOptimizerState(Fix):
    """The place is the move of the model."""

    operation, takes_device = "insert-move", False

    def words(self) -> str:
        return (
            f"follow the move with {self.subject}.load_state_dict({self.subject}.state_dict()), which moves the state."
        )

    def edit(self, editor: Editor) -> None:
        _follow_with(editor, self.subject, f"{self.subject}.load_state_dict({self.subject}.state_dict())")
