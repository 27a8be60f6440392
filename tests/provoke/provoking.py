"""Runs the project in this folder under --provoke."""

import shutil
from pathlib import Path

from harness import PYTHON, simulate

PROJECT = Path(__file__).with_name("project")
PYTEST = [PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
INSTALLED_CHECKS = """
import torch
class LayerChecks:
    def test_shape(self):
        assert self.make()(torch.ones(2, 3)).is_cuda
"""


def copy_project(folder):
    shutil.copytree(PROJECT, folder, dirs_exist_ok=True)
    (folder / "site-packages").mkdir(exist_ok=True)
    (folder / "site-packages/installed_checks.py").write_text(INSTALLED_CHECKS)
    return folder


def provoke(folder, mode, *command, options=(), env=None):
    env = {"PYTHONPATH": folder / "site-packages", "PYTHONDONTWRITEBYTECODE": 1, **(env or {})}
    return simulate(folder, *command, values="cpu", options=["--provoke", mode, *options], env=env)


def marked_lines(mode, file="library.py"):
    lines = (PROJECT / file).read_text().splitlines()
    return [(file, number) for number, line in enumerate(lines, 1) if line.endswith(f"# {mode}")]


def blamed_lines(result):
    """Where each culprit was made or, if the tests made it, where it was misused."""
    places = [each["culprit"].get("origin", each["site"]) for each in result.findings]
    return sorted((Path(place["file"]).name, place["line"]) for place in places)
