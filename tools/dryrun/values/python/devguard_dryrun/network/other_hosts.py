"""Shows the gate where PyTorch's ranks meet. If one comes from outside this run, the job spans hosts."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from .. import log
from . import gate

_has_other_hosts = False


def _launcher_tells_of_other_hosts() -> bool:
    """Under --allow-network there is no gate to ask."""
    counts = (("WORLD_SIZE", "LOCAL_WORLD_SIZE"), ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"))
    has_more_ranks = any(here in os.environ and os.environ.get(whole) != os.environ[here] for whole, here in counts)
    return has_more_ranks or os.environ.get("SLURM_STEP_NUM_NODES", "1") != "1"


def _missing_file(error: BaseException | None) -> str | None:
    """Launchers and distributed checkpoints pass on only the words of the error."""
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(error, FileNotFoundError):
            return str(error.filename or "A file")
        if words := re.search(r"No such file or directory(?:: '([^']+)')?", str(error)):
            return words[1] or "A file"
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return None


def _node_that_has(name: str) -> str | None:
    """Under --nodes, the other node in whose temporary folder the file lies."""
    root, own = os.environ["DEVGUARD_NODE_FOLDERS"], os.environ.get("DEVGUARD_NODE_NAME", "")
    for folder in (os.path.join(root, own), "/tmp"):
        rest = os.path.relpath(name, folder)
        for node in sorted(os.listdir(root)) if not rest.startswith("..") else ():
            if node != own and os.path.lexists(os.path.join(root, node, rest)):
                return node
    return None


def explain_missing_file() -> None:
    """For the exit of a process that an error has ended."""
    name = _missing_file(getattr(sys, "last_value", None))
    if name and "DEVGUARD_NODE_FOLDERS" in os.environ:
        if node := _node_that_has(name):
            log.warn(
                f"{name} is missing on {os.uname().nodename}, because it lies in {node}'s temporary folder. Put it "
                "in a folder that the nodes share, or have each node make its own."
            )
    elif name and (_has_other_hosts or _launcher_tells_of_other_hosts() or gate.has_other_hosts()):
        log.warn(
            f"{name} is missing here. If another host wrote it, that host's protection diverted it: give "
            "--allow-writes for its folder on every host."
        )


def watch_rendezvous(torch: Any) -> None:
    if not torch.distributed.is_available():
        return
    real = torch.distributed.TCPStore.__init__

    def initialize(self: Any, *args: Any, **kwargs: Any) -> None:
        global _has_other_hosts
        gate.note_rendezvous(args[1] if len(args) > 1 else kwargs.get("port", 0))
        real(self, *args, **kwargs)
        gate.note_rendezvous(self.port)  # It may have asked for any free one.
        _has_other_hosts = gate.has_other_hosts()  # Now, while the other ranks are connected.

    torch.distributed.TCPStore.__init__ = initialize
