"""Imports the embedded package in this process, over a stand-in for the shim's records."""

import importlib
import sys
import sysconfig
import types

from harness import ROOT

SOURCE = ROOT / "shim/pytorch/_devguard"


class Records(types.ModuleType):
    """What `_devguard.native` gives. A test fills `blocks` and `requests`."""

    def __init__(self):
        super().__init__("_devguard.native")
        self.stacks, self.blocks, self.requests = [[]], {}, {}

    def owner_of(self, file):
        package = file.partition("/site-packages/")[2].partition("/")[0]
        if file.startswith((str(SOURCE), str(ROOT / "tests"))):
            return "devguard", ""
        if package in ("_pytest", "pluggy") or (not package and file.startswith(sysconfig.get_path("stdlib"))):
            return "framework", package
        return {"": "user", "torch": "pytorch"}.get(package, "library"), package

    def intern_frames(self, frames):
        self.stacks.append([tuple(frame) for frame in frames])
        return len(self.stacks) - 1

    def frames_of(self, stack):
        return self.stacks[stack]

    def storage_of(self, tensor):
        return id(tensor)

    def block_at(self, storage):
        return self.blocks.get(storage)

    def request_at(self, stack):
        return self.requests.get(stack, ("", "", 0, 0))

    def is_used_on_cpu(self, *_):
        return 0

    where_default_was_set = where_device_was_set = where_work_was_started = tries_fixes = is_used_on_cpu


records = Records()


def load(name):
    package = types.ModuleType("_devguard")
    vars(package).update(__path__=[str(SOURCE)], native=records)
    sys.modules.setdefault("_devguard", package)
    sys.modules.setdefault("_devguard.native", records)
    sys.dont_write_bytecode = True
    return importlib.import_module(f"_devguard.{name}")
