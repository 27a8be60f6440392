"""Each rule's misuses, and their near twins that must stay silent. The scenarios are in programs/rules_*.cu."""

import pytest
from case_files import cases_in, check_case, sample_of
from harness import LATE, PROGRAMS, SANITIZER_RUNTIME, simulate
from shim.scenarios import SCENARIOS, assert_silent

WITH_HOST_MEMORY = [each for each in SCENARIOS if each.finding.endswith(("host-pointer", "memcpy-direction"))]
ABOUT_ORDER = [each for each in SCENARIOS if each.finding.endswith(("-race", "unfinished-copy", "-wait", "-context"))]
each_scenario = pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)


def play(scenario, folder, variant, *options, mode=None):
    if SANITIZER_RUNTIME and scenario.name == "low_pool_pointer_of_unknown_type":
        pytest.skip("AddressSanitizer reserves the low addresses where pools lie")
    command = [PROGRAMS / "rules", scenario.name, variant]
    env = {**scenario.env, **(mode or {})}
    return simulate(folder, *command, devices=scenario.gpus, options=[*scenario.options, *options], env=env)


@each_scenario
def test_misuse_is_reported(scenario, tmp_path):
    result = play(scenario, tmp_path, "faulty")
    assert result.status == scenario.assert_reported(result), result.stderr
    assert result.stdout.endswith("finished\n"), result.stderr


@each_scenario
def test_twin_is_silent(scenario, tmp_path):
    assert_silent(play(scenario, tmp_path, "fine"))


@pytest.mark.parametrize("scenario", ABOUT_ORDER, ids=lambda scenario: scenario.name)
def test_misuse_and_twin_where_work_ends_late(scenario, tmp_path):
    result = play(scenario, tmp_path, "faulty", mode=LATE)
    assert result.status == scenario.assert_reported(result), result.stderr
    assert_silent(play(scenario, tmp_path, "fine", mode=LATE))


@pytest.mark.parametrize("scenario", WITH_HOST_MEMORY, ids=lambda scenario: scenario.name)
def test_misuse_where_the_gpu_reads_pageable_memory(scenario, tmp_path):
    result = play(scenario, tmp_path, "faulty", "--pageable-access")
    assert result.status == scenario.assert_reported(result, hmm=True), result.stderr


def test_calls_that_take_a_shortcut_are_counted(tmp_path):
    (scenario,) = [each for each in SCENARIOS if each.name == "routine_blas_gets_other_workspace"]
    checked = play(scenario, tmp_path, "fine").report["checked"]
    assert (checked["calls"], checked["launches"]) == (6 + 6 * 3 + 1, 6)


@pytest.mark.parametrize("path", sample_of(cases_in("cuda") + cases_in("jobs"), 2), ids=lambda path: path.name)
@pytest.mark.foreign_host
def test_case(path, tmp_path):
    check_case(path, tmp_path)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_random_calls_agree_with_a_model(seed, tmp_path):
    result = simulate(tmp_path, PROGRAMS / "random_calls", seed, devices=3)
    expected = {rule: int(count) for rule, count in map(str.split, result.stdout.splitlines())}
    assert len(expected) == 4, result.stderr
    assert {finding["rule"]: finding["count"] for finding in result.findings} == expected
