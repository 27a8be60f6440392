"""Libraries beside PyTorch's plain training, and the other ways to start devguard."""

from __future__ import annotations

from functools import partial

from gpu.check import Check, Trial
from gpu.machine import HERE, Machine
from harness import DEVGUARD, PYTHON, ROOT, SHIM

PACKAGES = ("cupy", "numba", "jax")
PARTS_OF_PYTORCH = ("attention", "profiler", "prefetch", "shared-tensor", "compiled-graphs")
TRAINING = [PYTHON, HERE / "programs/train.py", "--tiny", "cnn"]
BUG = [PYTHON, ROOT / "tests/cases/pytorch/plain_attribute.py"]


def check_library(machine: Machine, name: str, trial: Trial) -> dict:
    command, answer = [PYTHON, HERE / "programs/libraries.py", name], trial.folder / "answer.txt"
    answers = []
    for options in ((), ("--races",)):
        result = machine.watch(trial, command, options=options)
        assert (result.status, result.report["findings"]) == (0, []), result.stderr
        assert result.report["checked"]["launches"] > 0, result.stderr
        answers.append(answer.read_text())
    assert machine.run(trial, command).status == 0
    assert answers == [answer.read_text()] * 2, f"{answers} with devguard, {answer.read_text()} without"
    return {}


def check_races(machine: Machine, trial: Trial) -> dict:
    result = machine.watch(trial, [*TRAINING, "transformer-amp", "graph", "nccl"], options=("--races",))
    assert (result.status, result.report["findings"]) == (0, []), result.stderr
    return {}


def check_steps(machine: Machine, trial: Trial) -> dict:
    result = machine.watch(trial, TRAINING, options=("--steps", 2))
    assert (result.status, result.report["findings"]) == (0, []), result.stderr
    assert result.report["checked"]["launches"] > 0 and not (trial.folder / "training.json").exists(), result.stderr
    return {}


def check_keep_going(machine: Machine, trial: Trial) -> dict:
    result = machine.watch(trial, BUG, options=("--keep-going",))
    assert (result.status, result.rules) == (66, ["tensor-device-mismatch"]), result.stderr
    return {}


def check_preload(machine: Machine, trial: Trial) -> dict:
    machine.run(trial, BUG, env={"LD_PRELOAD": SHIM, "DEVGUARD_LOG_DIR": "logs"})
    result = machine.run(trial, [DEVGUARD, "report", "logs"])
    assert result.status == 66 and "plain attribute" in result.stdout + result.stderr, result.stderr
    return {}


def check_dry_run(machine: Machine, trial: Trial) -> dict:
    """The simulator must win over the machine's own driver."""
    script = "import torch; print(torch.cuda.device_count(), torch.ones(3, device='cuda:2').sum().item())"
    result = machine.watch(trial, [PYTHON, "-c", script], options=("--simulate", 3), env={"CUDA_VISIBLE_DEVICES": None})
    assert (result.status, result.stdout) == (0, "3 3.0\n"), result.stderr
    return {}


def everyday_checks(machine: Machine) -> list[Check]:
    checks = []
    for name in (*PARTS_OF_PYTORCH, *PACKAGES):
        missing = machine.reason_to_skip(name if name in PACKAGES else "torch")
        body = partial(check_library, machine, name)
        checks.append(Check(f"libraries/{name}", body, share=1 / 3, skip_reason=missing))
    modes = {
        "races": check_races,
        "steps": check_steps,
        "keep-going": check_keep_going,
        "preload": check_preload,
        "dry-run": check_dry_run,
    }
    return [*checks, *(Check(f"modes/{name}", partial(body, machine), share=1 / 4) for name, body in modes.items())]
