"""Computed values, --steps, and what a dry run says about itself."""

import json
import re
import shutil
from pathlib import Path

import pytest
from case_files import cases_in, check_case
from harness import DEVGUARD, PYTHON, ROOT, nvcc, run, simulate, torchrun

PROGRAMS = Path(__file__).parent / "programs"
SHARED = ["-shared", "-Xcompiler", "-fPIC"]


def test_values_agree_with_the_cpu(tmp_path):
    program = PROGRAMS / "values.py"
    result = simulate(tmp_path, PYTHON, program, values="cpu")
    assert result.status == 0, result.stderr
    outcomes = json.loads(result.stdout)
    assert list(outcomes) == re.findall(r"^def (check_\w+)", program.read_text(), re.MULTILINE)
    assert not any(outcomes.values()), "\n".join(filter(None, outcomes.values()))
    assert not result.report["inconclusive"] and not result.report["dry_run"].get("uncomputed"), result.stderr
    assert not result.findings, result.stderr


def test_the_shortcut_spares_python_and_changes_no_value(tmp_path):
    program = PROGRAMS / "small_operators.py"
    quick, slow = (simulate(tmp_path, PYTHON, program, values="cpu", env={"DEVGUARD_NO_SHORTCUTS": n}) for n in (0, 1))
    assert (quick.status, slow.status) == (0, 0) and not quick.report["inconclusive"], quick.stderr + slow.stderr
    (digest, entries), (slow_digest, slow_entries) = quick.stdout.split(), slow.stdout.split()
    assert digest == slow_digest and int(entries) == 0 < int(slow_entries)
    # A call that the CPU refuses, as one here, is rehearsed again.
    assert quick.report["checked"]["launches"] == slow.report["checked"]["launches"] + 1


@pytest.mark.parametrize("case", cases_in("dry-run"), ids=lambda path: path.name)
def test_case(case, tmp_path):
    check_case(case, tmp_path, values="cpu")


def test_only_reading_a_custom_kernels_result_is_inconclusive(tmp_path):
    library = nvcc(PROGRAMS / "custom_kernel.cu", tmp_path / "kernel.so", *SHARED)
    result = simulate(tmp_path, PYTHON, PROGRAMS / "custom_kernel.py", library, values="cpu")
    steps = ["neighbour False", "index False", "overwritten False", "derived True"]
    assert result.stdout.splitlines() == steps, result.stderr
    summary = result.report["dry_run"]
    assert result.report["inconclusive"] and summary["uncomputed"] == summary["read_uncomputed"] == ["scale"]
    read_at = (PROGRAMS / "custom_kernel.py").read_text().splitlines().index("derived.sum().item()") + 1
    assert summary["first_read"]["line"] == read_at and f"custom_kernel.py:{read_at}." in result.stderr
    assert not summary["reached_backward"] and not summary["reached_optimizer_step"]


def test_an_extensions_checks_see_true_values_or_leave_a_gap(tmp_path):
    library = nvcc(ROOT / "tests/cases/dry-run/operator_with_length_check.cu", tmp_path / "kernel.so", *SHARED)
    result = simulate(tmp_path, PYTHON, PROGRAMS / "checking_operators.py", library, values="cpu")
    assert result.stdout.split() == ["checked"] * 4 + ["refused", "computed"], result.stderr
    (gap,) = result.report["gaps"]
    assert result.status == 2 and "checks::own_result" in gap and not result.report["inconclusive"]


@pytest.fixture(scope="module")
def unseen_reads(tmp_path_factory):
    return nvcc(PROGRAMS / "unseen_reads.cu", tmp_path_factory.mktemp("built") / "program")


@pytest.mark.parametrize("way", ["managed", "pinned", "registered", "table", "variable", "copied", "peer", "shared"])
def test_a_result_that_can_be_read_unseen_is_inconclusive(tmp_path, unseen_reads, way):
    result = simulate(tmp_path, unseen_reads, way)
    assert result.report["inconclusive"] and result.report["dry_run"]["read_uncomputed"] == ["twice"], result.stderr


def test_managed_memory_that_kernels_only_read_is_conclusive(tmp_path, unseen_reads):
    result = simulate(tmp_path, unseen_reads, "input")
    assert result.report["checked"]["launches"] == 1 and not result.report["inconclusive"], result.stderr


def test_a_late_autograd_thread_does_not_abort_the_job(tmp_path):
    result = simulate(tmp_path, PYTHON, PROGRAMS / "late_autograd_thread.py")
    if "never" in result.stdout:
        pytest.skip(result.stdout)
    assert (result.status, result.stdout) == (0, "released\n"), result.stderr


def test_steps_end_the_job_normally_without_values(tmp_path):
    result = simulate(tmp_path, PYTHON, PROGRAMS / "endless_training.py", options=["--steps", 3])
    assert (result.status, result.stdout.split()) == (0, ["step"] * 3 + ["finally"]), result.stderr
    assert result.report["dry_run"]["reached_backward"] and result.report["dry_run"]["reached_optimizer_step"]


@pytest.mark.parametrize(
    "start", ["(thread := Thread(target=train)).start(), thread.join()", "ThreadPoolExecutor().submit(train).result()"]
)
def test_steps_in_another_thread_end_the_job_normally(tmp_path, start):
    (tmp_path / "job.py").write_text(f"""
import atexit, runpy
from concurrent.futures import ThreadPoolExecutor
from threading import Thread
atexit.register(print, "handler")
train = lambda: runpy.run_path({str(PROGRAMS / "endless_training.py")!r})
{start}
print("unreached")
""")
    result = simulate(tmp_path, PYTHON, "job.py", options=["--steps", 2])
    assert (result.status, result.stdout.split()) == (0, ["step", "step", "finally", "handler"]), result.stderr


def test_steps_end_every_rank_and_gradients_are_reduced(tmp_path):
    result = simulate(tmp_path, *torchrun(2), PROGRAMS / "endless_training.py", values="cpu", options=["--steps", 2])
    assert (result.status, sorted(result.stdout.split())) == (0, ["finally"] * 2 + ["step"] * 4), result.stderr
    assert not result.report["inconclusive"] and not result.findings


@pytest.mark.parametrize(
    "runner, tally",
    [(["pytest", "-q"], "1 failed, 1 passed, 2 skipped"), (["unittest"], "FAILED (failures=1, skipped=2)")],
    ids=["pytest", "unittest"],
)
def test_steps_end_each_test_and_leave_the_status_to_its_runner(tmp_path, runner, tally):
    shutil.copy(PROGRAMS / "training_suite.py", tmp_path)
    result = run(DEVGUARD, "--steps", 2, PYTHON, "-m", *runner, "training_suite.py", cwd=tmp_path)
    assert result.status == 1 and tally in result.stdout + result.stderr, result.stdout + result.stderr
    assert "Tests were skipped from their optimizer step 2 on" in result.stderr


@pytest.mark.parametrize("no_shortcuts", [0, 1])
def test_a_signal_handlers_exception_is_not_taken_for_an_operators(tmp_path, no_shortcuts):
    env = {"DEVGUARD_NO_SHORTCUTS": no_shortcuts}
    result = simulate(tmp_path, PYTHON, PROGRAMS / "interrupted_operators.py", values="cpu", env=env)
    assert (result.status, result.stdout) == (0, "lost 0 of 400\n"), result.stderr
