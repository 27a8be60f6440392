"""Correct training, with and without devguard: silence and equal losses."""

from __future__ import annotations

import json
import math
from functools import partial

from gpu.check import Check, Trial
from gpu.machine import HERE, Machine
from harness import PYTHON

MODELS = ["cnn", "transformer-amp", "compiled", "graph", "math-libraries", "nccl"]


def train(machine: Machine, trial: Trial, models: list[str], watched: bool, allocator: str = "") -> dict:
    """Each model's losses. Under devguard, it must have had nothing to say."""
    command = [PYTHON, HERE / "programs/train.py", *(["--tiny"] if machine.simulated else []), *models]
    env = {"PYTORCH_CUDA_ALLOC_CONF": allocator or None, "PYTORCH_ALLOC_CONF": None}
    result = (machine.watch if watched else machine.run)(trial, command, env=env)
    assert result.status == 0, result.stderr
    if watched:
        assert not result.report["findings"] and not result.report.get("notices"), result.stderr
        assert result.report["checked"]["launches"] > 0, result.stderr
    return json.loads((trial.folder / "training.json").read_text())


def check_training(machine: Machine, models: list[str], allocator: str, trial: Trial) -> dict:
    losses = partial(train, machine, trial, models, allocator=allocator)
    # devguard goes first, so that it sees the compilers at work.
    watched, bare = losses(watched=True), losses(watched=False)
    if machine.simulated and models == ["compiled"]:
        return {"remark": "silent; the simulator computes no losses for compiled code"}
    for name, series in watched.items():
        assert all(map(math.isfinite, series)) and min(series) < series[0], f"{name} did not learn: {series}"
    if watched != bare:
        cause = (
            "devguard changes the losses" if losses(watched=False) == bare else "two runs without devguard differ too"
        )
        raise AssertionError(f"{cause}\nwith devguard: {watched}\nwithout: {bare}")
    return {"losses": watched, "remark": f"silent, and all {sum(map(len, bare.values()))} losses are equal"}


def training_checks(machine: Machine) -> list[Check]:
    runs = {name: ([name], "") for name in MODELS}
    runs["expandable-segments"] = (["cnn", "graph"], "expandable_segments:True")
    runs["async-allocator"] = (["cnn", "graph"], "backend:cudaMallocAsync")
    return [
        Check(f"training/{name}", partial(check_training, machine, *run), share=1 / 2) for name, run in runs.items()
    ]
