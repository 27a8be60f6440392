"""Found through PYTHONPATH in a dry run, or under --steps, --batches or --provoke.

Waits for PyTorch and the like to be imported, and hands over to the user's own sitecustomize.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing `typing` would slow every Python down.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable

HERE = os.path.dirname(os.path.abspath(__file__))


def own_package(name: str) -> Any:
    if name not in sys.modules:
        from importlib import util

        spec = util.spec_from_file_location(name, os.path.join(os.path.dirname(HERE), name, "__init__.py"))
        assert spec and spec.loader
        package = sys.modules[name] = util.module_from_spec(spec)
        spec.loader.exec_module(package)
    return sys.modules[name]


def dry_run() -> Any:
    return own_package("devguard_dryrun")


class ImportWatcher:
    def __init__(self) -> None:
        self.actions: dict[str, Callable[[Any], None]] = {}
        sys.meta_path.insert(0, self)

    def when_imported(self, name: str, action: Callable[[Any], None]) -> None:
        if name in sys.modules:
            action(sys.modules[name])
        else:
            self.actions[name] = action

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.actions:
            return None
        # Only the finders after this one: another watcher may be asking us.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    self.watch(name, spec.loader)
                return spec
        return None

    def watch(self, name: str, loader: Any) -> None:
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name and name in self.actions:
                self.actions.pop(name)(module)

        loader.exec_module = exec_module


def watch_imports() -> None:
    watcher = ImportWatcher()
    watcher.when_imported("torch", lambda _: dry_run().start(watcher.when_imported))
    if "DEVGUARD_GATES_NETWORK" in os.environ:
        for name in ("socket", "http.client", "httpcore", "httpcore2", "aiohttp"):
            watcher.when_imported(name, lambda module: dry_run().watch_client(module))
    if os.environ.get("DEVGUARD_SIMULATED") == "1":
        watcher.when_imported("numba.cuda", lambda _: dry_run().other_libraries.meet_numba())
        watcher.when_imported("jax._src.hardware_utils", lambda module: dry_run().other_libraries.meet_jax(module))


def run_shadowed_sitecustomize() -> None:
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != HERE]
if "DEVGUARD_STEPS" in os.environ:
    watch_imports()
run_shadowed_sitecustomize()
if "DEVGUARD_PROVOKE" in os.environ:
    own_package("devguard_provoke").start(ImportWatcher().when_imported)
