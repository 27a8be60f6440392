"""Which files are the caller: the test code, or else the main script. Only they are rewritten."""

from __future__ import annotations

import os
import sys
import sysconfig
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType
from typing import Iterable, Sequence

from . import rewriting

_TEST_FOLDERS = {"test", "tests", "testing"}
_INSTALLED = {"site-packages", "dist-packages"}
_RUNNERS = ("_pytest", "pytest", "xdist", "torch")

files: set[str] = set()  # As their code objects spell them.
_expected: set[str] = set()  # Real paths.


def is_installed(file: str) -> bool:
    folders = (os.path.dirname(os.__file__), sysconfig.get_path("scripts"))
    return not _INSTALLED.isdisjoint(file.split("/")) or file.startswith(tuple(f"{each}/" for each in folders))


def expect(file: str) -> None:
    """A runner is about to import it for its tests."""
    _expected.add(os.path.realpath(file))


class _Loader(SourceFileLoader):
    def get_code(self, name: str) -> CodeType:
        """Rewritten code must never reach a cache of bytecode."""
        files.add(self.path)
        return rewriting.compiled(self.path)


class TestCodeFinder:
    def __init__(self, root: str, prefixes: tuple[str, ...]) -> None:
        self._root, self._prefixes = os.path.realpath(root), prefixes
        sys.meta_path.insert(0, self)

    def is_test_code(self, file: str) -> bool:
        path = os.path.realpath(file)
        if path in _expected:
            return True
        *folders, name = os.path.relpath(path, self._root).split("/")
        is_by_name = name.startswith(self._prefixes) or not _TEST_FOLDERS.isdisjoint(folders)
        return is_by_name and name.endswith(".py") and not is_installed(path)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if path and all(map(is_installed, path)) and not any(map(is_installed, _expected)):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or type(spec.loader) is not SourceFileLoader or not self.is_test_code(spec.loader.path):
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


def adopt(module_names: Iterable[str]) -> None:
    """Those with a collected test, a fixture or a test's base class are test code, wherever they lie."""
    new = set()
    for name in set(module_names):
        file = getattr(sys.modules.get(name), "__file__", None) or ""
        package = name.partition(".")[0]
        is_standard = is_installed(file) and _INSTALLED.isdisjoint(file.split("/"))
        is_runner = package in _RUNNERS or package.startswith("pytest_") and is_installed(file)
        if file.endswith(".py") and os.path.exists(file) and not (file in files or is_standard or is_runner):
            new.add(file)
    files.update(new)
    rewriting.rewrite_loaded(new)


def modules_of(test_class: type) -> list[str]:
    return [base.__module__ for base in test_class.__mro__]
