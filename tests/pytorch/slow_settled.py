"""The faulty PyTorch cases, with the bug first met after the process has settled."""

from case_files import expectations
from pytorch.forked import PROGRAMS, run_forked
from pytorch.test_cases import CASES, diagnosis_of, each, finding_of, run_of


def allows_earlier_gpu_work(case):
    wanted = expectations(case)
    return "ranks" not in wanted and "idle-gpu" not in wanted["expect"] and "fork" not in case.read_text()


FAULTY = [case for case in CASES if "cause" in expectations(case) and allows_earlier_gpu_work(case)]


@each(FAULTY)
def test_culprit_cause_origin_and_fix_are_the_same(case, tmp_path):
    fresh, settled = run_of(case, "none"), run_forked(tmp_path, PROGRAMS / "after_settling.py", case)
    assert diagnosis_of(settled) == diagnosis_of(fresh), settled.stderr
    assert finding_of(settled)["hint"] == finding_of(fresh)["hint"]
