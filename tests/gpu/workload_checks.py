"""The programs in tests/workloads, where their libraries are installed."""

from __future__ import annotations

import re
from functools import partial

from gpu.check import Check, Trial
from gpu.machine import Machine
from harness import Run
from workloads.catalogue import ENVIRONMENT, WORKLOADS, Workload, assert_trained_in_silence


def watch(machine: Machine, trial: Trial, workload: Workload, source: str) -> Run:
    gpus = min(2, machine.gpus)
    return machine.watch(trial, workload.command(trial.folder, source, gpus), gpus, ENVIRONMENT)


def check_correct(machine: Machine, workload: Workload, trial: Trial) -> dict:
    assert_trained_in_silence(watch(machine, trial, workload, workload.source))
    return {}


def check_planted(machine: Machine, workload: Workload, trial: Trial) -> dict:
    result = watch(machine, trial, workload, workload.faulty_source)
    workload.assert_names_the_planted_line(result)
    return {"reported": sorted(set(result.rules))}


def workload_checks(machine: Machine) -> list[Check]:
    checks = []
    for workload in WORKLOADS:
        imported = re.findall(r"(?m)^(?:from|import) (\w+)", workload.source)
        common = {"share": 1 / 4, "skip_reason": machine.reason_to_skip(*imported)}
        name, planted = f"workloads/{workload.name}", partial(check_planted, machine, workload)
        checks.append(Check(name, partial(check_correct, machine, workload), **common))
        checks.append(Check(f"{name}-planted", planted, workload.gpus_for_the_bug, workload.rule, **common))
    return checks
