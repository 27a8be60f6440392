"""Looks for all of known.py in the PyTorch that the job has loaded. self_test.cpp does the same for the shim."""

from __future__ import annotations

import ast
from functools import lru_cache
from pathlib import Path

import torch

from .. import native
from ..python.stacks import Code
from ..python.syntax import parse
from . import known

_FIRST_WITH_ALL = (2, 5)  # Earlier releases lack some, and no longer change.


@lru_cache(maxsize=None)
def _names_in(path: Path) -> set[object]:
    nodes = ast.walk(parse(path.read_text(errors="replace")))
    return {getattr(node, field, None) for node in nodes for field in ("name", "arg", "id", "attr")}


def _is_there(code: Code) -> bool:
    path = Path(torch.__path__[0], code.path.partition("/torch/")[2])
    if not path.is_file() or not (code.functions or code.variables):
        return path.exists()
    return _names_in(path).issuperset([*code.functions, *code.variables])


@lru_cache(maxsize=None)
def run() -> None:
    """What is missing matches nothing, so the advice that rests on it is left out."""
    if torch.__version__ < _FIRST_WITH_ALL or not Path(torch.__path__[0], "__init__.py").exists():
        return
    groups = [(value,) if type(value) is Code else value for value in vars(known).values() if isinstance(value, tuple)]
    missing = [each.path[1:] for group in groups for each in group if type(each) is Code and not _is_there(each)]
    missing += [f"torch.{spellings[0]}" for name, spellings in known.PRIVATE.items() if known.private(name) is None]
    if missing:
        native.notice(f"this PyTorch has changed {', '.join(sorted({*missing}))}: advice that rests on it is left out")
