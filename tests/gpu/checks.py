"""The kit's checks, the most valuable first. Most are the project's own scenarios and cases, run without --simulate."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Callable

from case_files import assert_as_expected, cases_in, command_of, expectations, expected_status, gpus_needed, settings_of
from gpu.check import Check, Trial
from gpu.everyday import everyday_checks
from gpu.machine import Machine
from gpu.overhead import overhead_checks
from gpu.training import training_checks
from gpu.workload_checks import workload_checks
from harness import BUILD, DEVGUARD, PROGRAMS, ROOT, Run
from shim.scenarios import SCENARIOS, Scenario, assert_silent
from simulator import probe_results

SIMULATORS_OPTIONS = {"--gpu", "--gpu-memory", "--no-peer-access", "--pageable-access", "--values", "--keep-writes"}
# The checks that docs/reference/limits.md names, and what each one runs.
ASSUMPTIONS = {
    "runtime-launches-through-driver": "rules/runtime_kernel_gets_mapping_without_access",
    "static-runtime-launches-through-driver": "rules/static_runtime",
    "runtime-returns-failures": "driver/runtime_returns_the_drivers_failures",
    "name-query-refuses-other-kind": "driver/name_queries_refuse_the_other_kind_of_handle",
    "pointer-query-shows-reach": "driver/pointer_query_fails_for_memory_out_of_reach",
    "queries-spare-a-capture": "driver/relaxed_queries_spare_a_capture",
    "location-query-spares-multicast": "driver/location_query_spares_a_multicast_handle",
}


def is_for_the_simulator(options: list[str], env: dict) -> bool:
    # Real GPUs always fault.
    variables = [name for name in env if name.startswith("DEVGUARD_SIM_") and name != "DEVGUARD_SIM_FAULTS"]
    return bool(variables or SIMULATORS_OPTIONS & {option.partition("=")[0] for option in options})


def reported(result: Run) -> list[str]:
    return sorted({finding["rule"] for finding in result.report["findings"]})


def excuse_death(result: Run, run_bare: Callable[[], Run]) -> str:
    """A real GPU or library carries out the faulty call. The job may die of it, if it dies alike without devguard."""
    bare = run_bare()
    assert 0 != bare.status == result.status, f"status {result.status}, and {bare.status} without devguard"
    return f"dies of its bug with status {bare.status}, as it does without devguard"


def check_doctor(machine: Machine, trial: Trial) -> dict:
    result = machine.run(trial, [DEVGUARD, "doctor"])
    assert result.status == 0, result.stdout + result.stderr
    return {}


def check_scenario(machine: Machine, scenario: Scenario, program: str, trial: Trial) -> dict:
    faulty, fine = ([PROGRAMS / program, scenario.name, variant] for variant in ("faulty", "fine"))
    result = machine.watch(trial, faulty, scenario.gpus, scenario.env, scenario.options)
    twin = machine.watch(trial, fine, scenario.gpus, scenario.env, scenario.options)
    status = scenario.assert_reported(result, machine.hmm)
    assert_silent(twin)
    remark = "CUDA accepts the call, so there is no finding" if "accepted\n" in result.stdout else ""
    if result.stdout.endswith("finished\n"):
        assert result.status == status, result.stderr
    else:
        assert result.report["findings"], f"the scenario stopped before its misuse\n{result.stderr}"
        remark = excuse_death(result, lambda: machine.run(trial, faulty, scenario.gpus, scenario.env))
    return {"reported": reported(result), "remark": remark}


def scenario_checks(machine: Machine) -> list[Check]:
    checks = []
    for scenario in SCENARIOS:
        body = partial(check_scenario, machine, scenario, "rules")
        check = Check(f"rules/{scenario.name}", body, scenario.gpus, scenario.finding.partition(" ")[2])
        if is_for_the_simulator(scenario.options, scenario.env):
            check.skip_reason = "needs a particular simulated machine"
        checks.append(check)
    # NVIDIA's static runtime cannot start on the simulator, which has one of its own.
    program = "rules_static_simulated" if machine.simulated else "rules_static"
    (launch,) = [each for each in SCENARIOS if each.name == "runtime_kernel_gets_mapping_without_access"]
    return [*checks, Check("rules/static_runtime", partial(check_scenario, machine, launch, program))]


def check_case(machine: Machine, case: Path, trial: Trial) -> dict:
    options, env = settings_of(case)
    command = command_of(case, trial.folder, prebuilt=PROGRAMS / "cases" / case.parent.name / case.stem)
    result = machine.watch(trial, command, gpus_needed(case), env, options)
    remark, wanted = "", expectations(case)
    if result.findings and "exit" not in wanted and result.status not in (0, 66):
        remark = excuse_death(result, lambda: machine.run(trial, command, gpus_needed(case), env))
        result.status = expected_status(wanted)
    assert_as_expected(case, result, machine.hmm)
    assert "could not explain" not in result.stderr, result.stderr
    return {"reported": sorted(set(result.rules)), "remark": remark}


def case_checks(machine: Machine) -> list[Check]:
    checks = []
    for case in (case for folder in sorted((ROOT / "tests/cases").iterdir()) for case in cases_in(folder.name)):
        name, rule = f"cases/{case.parent.name}/{case.stem}", expectations(case)["expect"].partition(" ")[2]
        check = Check(name, partial(check_case, machine, case), gpus_needed(case), rule, share=1 / 4)
        if is_for_the_simulator(*settings_of(case)):
            check.skip_reason = "needs a particular simulated machine"
        checks.append(check)
    return checks


def check_return_codes(machine: Machine, scenario: str, simulated: list[probe_results.Check], trial: Trial) -> dict:
    result = machine.run(trial, [PROGRAMS / "cuda_probe", scenario], gpus=2)
    real, skipped = probe_results.read(result.stdout)
    assert result.status == 0, result.stdout + result.stderr
    if skipped:
        return {"status": "skipped", "detail": skipped[scenario]}
    differences = probe_results.differences(simulated, real)
    if differences:
        return {"status": "failed", "detail": "\n".join(differences)}
    return {"results_compared": len(simulated)}


def driver_checks(machine: Machine) -> list[Check]:
    """The simulator's results are those recorded when the kit was made, so a dry run need not work on this machine."""
    recorded = BUILD / "tests" / ("simulated-hmm.tsv" if machine.hmm else "simulated.tsv")
    simulated, not_simulated = probe_results.read(recorded.read_text())
    _, beyond_one_gpu = probe_results.read((BUILD / "tests/simulated-one-gpu.tsv").read_text())
    checks = []
    for scenario in dict.fromkeys([*(result.scenario for result in simulated), *not_simulated]):
        body = partial(check_return_codes, machine, scenario, [each for each in simulated if each.scenario == scenario])
        checks.append(Check(f"driver/{scenario}", body, gpus=2 if scenario in beyond_one_gpu else 1))
    return checks


def all_checks(machine: Machine) -> list[Check]:
    rest = {check.name: check for check in (*scenario_checks(machine), *driver_checks(machine), *case_checks(machine))}
    checks = [
        replace(rest.pop("cases/pytorch/plain_attribute"), name="start/device-mismatch"),
        Check("start/doctor", partial(check_doctor, machine)),
        *(replace(rest.pop(source), name=f"assumptions/{name}") for name, source in ASSUMPTIONS.items()),
        *training_checks(machine),
        *everyday_checks(machine),
        *rest.values(),
        *workload_checks(machine),
        *overhead_checks(machine),
    ]
    for check in checks:
        if check.gpus > machine.gpus:
            check.skip_reason = f"needs {check.gpus} GPUs"
    return checks
