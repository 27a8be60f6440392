"""What devguard adds to a training step on this machine. The figures are reported, and fail nothing."""

from __future__ import annotations

import os
import statistics
import subprocess
from functools import partial

from gpu.check import Check, Trial
from gpu.machine import Machine
from harness import DEVGUARD, PYTHON, ROOT

PACKAGE_OF = {"host_bound": "torch", "resnet50": "torchvision", "gpt2": "transformers"}
PAIRS, WARM_UP_TURNS, TURNS = 3, 6, 24


def step_ms(trainer: subprocess.Popen) -> float:
    print(file=trainer.stdin, flush=True)
    return float(trainer.stdout.readline())


def by_turns(machine: Machine, workload: str, trial: Trial) -> list[list[float]]:
    """A machine's speed drifts by more than devguard costs, so two processes take turns."""
    command = [PYTHON, ROOT / "tests/bench/training_step.py", workload]
    env = {**os.environ, **{name: str(value) for name, value in machine.environment(command, gpus=1).items()}}
    start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env)
    with start(command, cwd=trial.folder) as bare, start([DEVGUARD, *command], cwd=trial.folder) as watched:
        # Going first or second may matter, so that alternates too.
        orders = [1, -1] * ((WARM_UP_TURNS + TURNS) // 2)
        turns = [[step_ms(each) for each in (bare, watched)[::order]][::order] for order in orders]
    return turns[WARM_UP_TURNS:]


def measure(machine: Machine, workload: str, trial: Trial) -> dict:
    # One core for the main thread and one for autograd's, the same in both processes.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-2:])
    pairs = [by_turns(machine, workload, trial) for _ in range(1 if machine.simulated else PAIRS)]
    ratios = sorted(statistics.median(watched / bare for bare, watched in turns) for turns in pairs)
    bare_ms = statistics.median(bare for turns in pairs for bare, _ in turns)
    remark = f"{statistics.median(ratios):.3f} times a step of {bare_ms:.1f} ms ({ratios[0]:.3f} to {ratios[-1]:.3f})"
    return {"step_ms": pairs, "remark": remark}


def overhead_checks(machine: Machine) -> list[Check]:
    return [
        Check(
            f"overhead/{workload}",
            partial(measure, machine, workload),
            share=1 / 4,
            alone=True,
            skip_reason=machine.reason_to_skip(package),
        )
        for workload, package in PACKAGE_OF.items()
    ]
