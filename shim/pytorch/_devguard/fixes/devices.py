"""The fixes that give a call another device. Their place is that call."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from ..python.syntax import called_name
from ..source.editor import Editor, require
from ..source.tree import name_of, receiver_in
from .fix import Fix

_LEGACY_DTYPES = {"Tensor": "float32", "FloatTensor": "float32", "DoubleTensor": "float64", "LongTensor": "int64"}


@dataclass(frozen=True)
class GiveDevice(Fix):
    operation, changes_origin = "give-device", True
    function: str = ""  # Of the package `torch`. Empty for a layer's constructor.

    def words(self) -> str:
        if self.function == "load":
            return f"load with map_location={self.wanted}."
        if self.function == "Generator":
            return f"make it with torch.Generator(device={self.wanted})."
        callee = f"torch.{self.function}" if self.function else "the layer's constructor"
        return f"make it on the right device at {self.at}: {callee}(..., device={self.wanted})"

    def edit(self, editor: Editor) -> None:
        call = editor.call(self.function)
        # A generator on a GPU gives other numbers for the same seed.
        require(self.function != "Generator")
        if self.function == "load" and len(call.args) > 1:
            return editor.replace(call.args[1], self.wanted.for_edit)
        return editor.set_keyword(call, "map_location" if self.function == "load" else "device", self.wanted.for_edit)


@dataclass(frozen=True)
class ReplaceConstructor(Fix):
    """torch.Tensor(...) and its like take no device."""

    operation, changes_origin = "give-device", True
    function: str = "tensor"
    takes_data: bool = False  # A lone number is a size to the old constructors, and a variable may hold one.

    def words(self) -> str:
        if not self.wanted.holder and self.function == "as_tensor":
            return "use torch.as_tensor(...), which leaves a tensor on its device."
        return f"make it with torch.{self.function}(..., dtype=..., device={self.wanted})."

    def edit(self, editor: Editor) -> None:
        call = editor.call()
        require(len(call.args) == 1)
        editor.replace(call.func, editor.spell(f"torch.{self.function}"))
        if self.function == "as_tensor" and not call.keywords:
            # Given a tensor, the old constructors convert nothing, and as_tensor leaves it on its device.
            require(name_of(receiver_in(call.args[0])) == editor.spell("torch"))
            return
        require(self.takes_data)
        dtype = f"dtype={editor.spell('torch.' + require(_LEGACY_DTYPES.get(called_name(call))))}"
        editor.add_argument(call, dtype if call.keywords else f"{dtype}, device={self.wanted.for_edit}")


class AskForDefault(Fix):
    """The place is the call in `torch.Tensor().device`."""

    operation, takes_device = "give-device", False

    def words(self) -> str:
        return f"ask for the default device with torch.empty(0).device at {self.at}."

    def edit(self, editor: Editor) -> None:
        editor.replace(editor.expression(), f"{editor.spell('torch.empty')}(0)")


@dataclass(frozen=True)
class UnderDevice(Fix):
    """For a call or an import whose own code cannot be changed."""

    operation = "give-device"
    context: str = "torch.device"
    is_import: bool = False

    def words(self) -> str:
        what = "the import" if self.is_import else "the call"
        return f"put {what} at {self.at} inside `with {self.context}({self.wanted}):`."

    def edit(self, editor: Editor) -> None:
        statement = editor.statement(ast.Expr, ast.Assign, ast.Return, ast.Import, ast.ImportFrom)
        editor.indent_under(statement, f"with {editor.spell(self.context)}({self.wanted.for_edit}):")


class SelectDevice(Fix):
    operation = "give-device"

    def words(self) -> str:
        return f"call torch.cuda.set_device({self.wanted}) before {self.at}, in that thread."


@dataclass(frozen=True)
class SetLoaderOption(Fix):
    """Gives a DataLoader a generator on the wanted device, or with no device stops its pinning."""

    operation, takes_device = "give-device", False

    def words(self) -> str:
        if self.wanted.device:
            return f"pass generator=torch.Generator(device={self.wanted}) to the DataLoader or the split."
        return "pass pin_memory=False, or keep the data set on the CPU and move each batch in the loop."

    def edit(self, editor: Editor) -> None:
        # A loader keeps no record of where it was built, so the file must have just one that fits.
        loader, *others = require([call for call in editor.calls_in_file() if called_name(call) == "DataLoader"])
        keywords = [given.arg for given in loader.keywords]
        require(not others and ("shuffle" if self.wanted.device else "pin_memory") in keywords)
        if not self.wanted.device:
            return editor.set_keyword(loader, "pin_memory", "False")
        require(self.wanted.device.startswith("cuda") and editor.source.names_a_gpu(loader.lineno))
        return editor.set_keyword(loader, "generator", f'{editor.spell("torch.Generator")}(device="cuda")')


@dataclass(frozen=True)
class RetargetMove(Fix):
    operation, changes_origin = "retarget-move", True
    dtype: str = ""  # For a move by .type(): what it converts to, or "..." if that is not known.
    is_in_replica: bool = False

    def words(self) -> str:
        if self.dtype:
            return (
                f"convert it with a dtype, which names no device: .to(device={self.wanted}, dtype=torch.{self.dtype})."
            )
        if self.is_in_replica:
            return f"take the device from an input at {self.at}, as in .to({self.wanted}), instead of naming one GPU."
        return f"move it to the right device instead: .to({self.wanted}) at {self.at}."

    def edit(self, editor: Editor) -> None:
        call, device = editor.call("type" if self.dtype else ""), self.wanted.for_edit
        name, has_keyword = called_name(call), any(keyword.arg == "device" for keyword in call.keywords)
        if self.dtype:
            require(len(call.args) == 1 and self.dtype.isidentifier())
            device = f"device={device}, dtype={editor.spell('torch.' + self.dtype)}"
        if self.dtype or name in ("cuda", "cpu"):
            editor.rename_method(call, "to")
        else:
            require(has_keyword or name == "to")
        if has_keyword:
            editor.set_keyword(call, "device", device)
        elif call.args:
            editor.replace(call.args[0], device)
        else:
            editor.add_argument(call, f"device={device}" if call.keywords else device)
