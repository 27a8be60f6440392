"""The first advice for native code is applied as its words say, and must cure every finding of the run."""

import re
from pathlib import Path

import pytest
from harness import nvcc, simulate

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return nvcc(PROGRAMS / "homes.cu", tmp_path_factory.mktemp("built") / "homes", "-lcublas")


def first_advice(finding):
    """The device that it names, and the lines that it wants run on that one."""
    advice = finding["hint"].partition(" If ")[0]
    device = int(re.search(r"cudaSetDevice\((\d)\)", advice)[1])
    lines = {finding["site"]["line"]} if re.match(r"Call cudaSetDevice\(\d\) first", advice) else set()
    if "this argument" in advice:
        lines.add(finding["culprit"]["origin"]["line"])
    for place in finding["related"]:
        name, is_buffer, _ = place["label"].partition(" is on ")
        if is_buffer and name in advice:
            lines.add(place["site"]["line"])
    return device, lines


@pytest.mark.parametrize(
    ("name", "count", "home"),
    [
        ("chosen_late", 2, 1),
        ("first_finding_decides", 2, 0),
        ("default_gpu_is_in_use", 1, 0),
        ("cached_buffer", 1, 1),
        ("stream_counts", 1, 0),
        ("guard_switches_back", 1, 1),
        ("handle_with_its_data", 1, 1),
    ],
)
def test_findings_agree_and_their_first_advice_cures(program, tmp_path, name, count, home):
    result = simulate(tmp_path, program, name)
    advice = [first_advice(finding) for finding in result.findings]
    assert [device for device, _ in advice] == [home] * count, result.stderr
    applied = simulate(tmp_path, program, name, *(f"{line}={home}" for _, lines in advice for line in lines))
    assert (applied.status, applied.findings) == (0, []), result.stderr + applied.stderr


def test_a_guard_that_switches_back_is_no_choice(program, tmp_path):
    assert "was made current" not in simulate(tmp_path, program, "guard_switches_back").stderr
    assert "cuda:1 was made current" in simulate(tmp_path, program, "cached_buffer").stderr


def test_pinned_memory_is_on_no_gpu(program, tmp_path):
    [finding] = simulate(tmp_path, program, "pinned_race", options=["--races"]).findings
    assert (finding["culprit"]["name"], finding["culprit"]["device"]) == ("the pinned memory", "cpu")


def test_disabling_access_to_the_current_device(program, tmp_path):
    [finding] = simulate(tmp_path, program, "disables_itself").findings
    assert finding["rule"] == "invalid-device" and "cudaSetDevice" in finding["hint"]
    assert not simulate(tmp_path, program, "disables_itself", f"{finding['site']['line']}=1").findings


@pytest.mark.parametrize(
    ("name", "rules"),
    [
        ("escapes_a_capture", ["escapes-capture"]),
        ("inside_a_capture", []),
        ("beside_a_capture", []),
        ("other_capture_ended", ["escapes-capture"]),
        ("own_capture_ended", []),
    ],
)
def test_a_launch_that_escapes_a_capture(program, tmp_path, name, rules):
    assert simulate(tmp_path, program, name).rules == rules
