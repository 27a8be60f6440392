"""What is still known of a bug that a process first meets after it has settled."""

import pytest
from pytorch.forked import PROGRAMS, run_forked

PROGRAM = PROGRAMS / "late_bug.py"


def source_of(place):
    return PROGRAM.read_text().splitlines()[place["line"] - 1]


@pytest.mark.parametrize(("bug", "mark"), [("unmoved", "# batch"), ("new_code", "# mask"), ("backward", "# moved")])
def test_a_stray_keeps_its_origin_and_its_cause(bug, mark, tmp_path):
    (finding,) = run_forked(tmp_path, PROGRAM, bug).findings
    assert source_of(finding["culprit"]["origin"]).endswith(mark) and finding["cause"]


def test_new_code_is_recorded_in_full(tmp_path):
    result = run_forked(tmp_path, PROGRAM, "new_code")
    assert "weight.neg()  cuda:0  float32[262144]  made at late_bug.py:19" in result.stderr


def test_a_derived_tensor_has_no_origin_and_keeps_its_fix(tmp_path):
    (finding,) = run_forked(tmp_path, PROGRAM, "numpy").findings
    assert finding["culprit"]["name"] == "x" and "origin" not in finding["culprit"]
    assert ".cpu()" in finding["hint"]


def test_a_mismatch_with_a_second_gpu_is_explained(tmp_path):
    (finding,) = run_forked(tmp_path, PROGRAM, "second_gpu").findings
    assert finding["message"] == "mul mixes cuda:1 and cuda:0" and finding["fixes"]


def test_a_late_peak_is_counted(tmp_path):
    result = run_forked(tmp_path, PROGRAM, "peak", env={"FULL_TEARDOWN": 1})
    assert result.report["memory"][0]["peak_bytes"] == int(result.stdout) > 20 << 20
