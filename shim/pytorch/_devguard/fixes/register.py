"""The fix that lets a module know what it holds. The place is the assignment of the attribute."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from ..python.syntax import called_name
from ..source.editor import Editor, require
from ..source.tree import end_of, name_of, names_in, of_kind, receiver_in
from .fix import Fix

_CASTS = {"half", "bfloat16", "double"}
_DTYPES = {".float16", ".half", ".bfloat16", ".float64", ".double"}


def _may_cast(call: ast.Call) -> bool:
    """A second argument of .to() is a dtype. So may a lone one be that the tree cannot tell from a device."""
    if called_name(call) != "to":
        return called_name(call) in _CASTS and not call.args
    names = names_in(call.args)
    return len(call.args) > 1 or bool(names & {*_DTYPES, ".dtype"}) or "dtype" in [each.arg for each in call.keywords]


@dataclass(frozen=True)
class Register(Fix):
    operation, takes_device = "register", False
    wrapper: str = ""  # A class of torch.nn, such as Parameter or ModuleList. Empty for a buffer.
    is_set_twice: bool = False  # A name that the module has already cannot be registered.

    def words(self) -> str:
        if not self.wrapper:
            where = ", in place of the assignment that runs first" * self.is_set_twice
            return f'let it move with its module{where}: self.register_buffer("{self.subject}", ..., persistent=False)'
        if self.wrapper == "Parameter":
            return f"make it a parameter, with no move after it: self.{self.subject} = nn.Parameter(...)"
        return f"let the module know them: self.{self.subject} = nn.{self.wrapper}(...)"

    def _assignment(self, editor: Editor) -> tuple[ast.Assign, str]:
        """The one statement of a constructor that sets the attribute, and the module's name there."""
        statement, constructor = editor.statement(ast.Assign), editor.innermost(ast.FunctionDef)
        module = require(constructor.args.args)[0].arg
        require([editor.code_of(target) for target in statement.targets] == [f"{module}.{self.subject}"])
        bindings = editor.source.bindings(f".{self.subject}", statement.lineno)
        inside = [line for line in bindings if constructor.lineno <= line <= end_of(constructor)[0]]
        require(constructor.name == "__init__" and inside == [statement.lineno])
        # Registering needs Module.__init__ to have run, and a name that the class does not have.
        bases = [call for call in of_kind(ast.Call, ast.walk(constructor)) if called_name(call) == "__init__"]
        require(bases and bases[0].lineno < statement.lineno)
        members = editor.innermost(ast.ClassDef).body
        values = [each for each in members if isinstance(each, (ast.Assign, ast.AnnAssign)) and each.value]
        require(self.subject not in {*names_in(values, ast.Store), *(getattr(each, "name", "") for each in members)})
        return statement, module

    def edit(self, editor: Editor) -> None:
        statement, module = self._assignment(editor)
        value = statement.value
        if not self.wrapper:
            # A buffer is also cast with its module, which would round a table that was kept exact.
            require(not any(map(_may_cast, editor.calls_in_file())))
            return editor.replace_target(
                statement, f'{module}.register_buffer("{self.subject}", ', ", persistent=False)"
            )
        moved = receiver_in(value) if called_name(value) in ("to", "cuda") else None
        if self.wrapper == "Parameter":
            # Only what the source itself made a parameter becomes one.
            [made] = require(
                [call for call in of_kind(ast.Call, filter(None, [moved])) if called_name(call) == "Parameter"]
            )
            return editor.move_suffix(made, value, require(made.args)[0])
        # A list of one module that was made elsewhere is how a teacher is kept out of training and of checkpoints.
        is_hidden = isinstance(value, ast.List) and len(value.elts) == 1 and name_of(value.elts[0]).isidentifier()
        require(not isinstance(value, ast.Tuple) and not is_hidden)
        return editor.surround(value, f"{editor.spell('torch.nn.' + self.wrapper)}(", ")")
