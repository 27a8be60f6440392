"""--provoke on an unedited suite: each bug of the library's is found once, and what the tests do costs no finding."""

import json
import shlex

import pytest
from harness import DEVGUARD, PYTHON, ROOT, nvcc, run, simulate
from provoke.provoking import PYTEST, blamed_lines, copy_project, marked_lines, provoke


@pytest.fixture
def project(tmp_path):
    return copy_project(tmp_path)


def test_inputs_through_the_plugin_and_its_known_findings(project):
    paths = f"{ROOT}/tools/pytest_plugin:{project}/site-packages"
    env = {"PYTHONPATH": paths, "DEVGUARD_PROGRAM": DEVGUARD, "PYTHONDONTWRITEBYTECODE": 1}
    command = [
        *PYTEST,
        "-p",
        "pytest_devguard",
        "--devguard-simulate",
        2,
        "--devguard-provoke",
        "inputs",
        "cpu_suite.py",
    ]
    result = run(*command, "-n", 2, "--devguard-options=--json r.json --write-suppressions known", cwd=project, env=env)
    result.report = json.loads((project / "r.json").read_text())
    assert result.status == 66 and blamed_lines(result) == marked_lines("inputs"), result.stdout + result.stderr
    assert "5 failed, 10 passed, 1 xfailed" in result.stdout
    assert result.report["provoked"] == {"mode": "inputs", "tests": 16, "reached_gpu": 15, "failed": 1}
    assert len(result.report["findings"]) == 4 and "notices" not in result.report
    summary = result.stderr.partition("devguard: summary:")[2].splitlines()
    assert summary[1].split()[:2] == ["Fails", "at"] and all("library.py:" in line for line in summary[2:6])

    details = next(each["details"] for each in result.findings if each["site"]["function"] == "histogram")
    assert "Provoked by --provoke inputs, in the call library.histogram(float32[3] on cuda:1)." in details
    rerun = shlex.split(details[-1].partition("alone: ")[2])
    alone = run(DEVGUARD, *(PYTHON if word == "python" else word for word in rerun[1:]), cwd=project, env=env)
    assert alone.status == 66 and "summary: 1 error." in alone.stderr and "1 passed" in alone.stdout

    known = (project / "known").read_text()
    assert len(known.splitlines()) == 5 and "suite" not in known and str(project) not in known
    library = (project / "library.py").read_text().replace("import torch", "import torch\n\n\n")
    (project / "library.py").write_text(library.replace("x.shape[-1], device=x.device", "x.shape[-1]"))
    result = provoke(project, "inputs", *PYTEST, "cpu_suite.py", options=["--suppressions", "known"])
    assert [each["site"]["function"] for each in result.findings] == ["centred"]
    assert len(result.report["suppressed"]) == 4


def test_other_gpu_in_every_spelling_with_a_patch(project):
    result = provoke(project, "other-gpu", *PYTEST, "gpu_suite.py", options=["--patch", "fix.patch"])
    assert result.status == 66 and blamed_lines(result) == marked_lines("other-gpu"), result.stderr
    assert "8 passed" in result.stdout and result.report["provoked"]["reached_gpu"] == 7
    assert result.findings[0]["fixes"][0]["tested"] == ["same-gpus", "unprovoked"]
    assert "+    return x + torch.ones(len(x), device=x.device)" in (project / "fix.patch").read_text()


EXTENSION = """
__global__ void scale(float* values) { values[threadIdx.x] *= 2; }
extern "C" void double_in_place(float* values, int count) { scale<<<1, count>>>(values); }
"""
OPS = """import ctypes, torch
kernels = ctypes.CDLL("./kernels.so")
def unguarded(x):
    kernels.double_in_place(ctypes.c_void_p(x.data_ptr()), len(x))
def guarded(x):
    with torch.cuda.device(x.device):
        unguarded(x)
"""
UNITTEST = """import ctypes, ops, torch, unittest
class Ops(unittest.TestCase):
    def test_guarded(self):
        ops.guarded(torch.ones(4).cuda())
        self.fail()
    def test_own_launch(self):
        ops.kernels.double_in_place(ctypes.c_void_p(torch.ones(4).cuda().data_ptr()), 4)
    def test_unguarded(self):
        ops.unguarded(torch.ones(4).cuda())
"""


def test_unittest_shows_a_missing_guard(tmp_path):
    for name, text in {"kernels.cu": EXTENSION, "ops.py": OPS, "test_ops.py": UNITTEST}.items():
        (tmp_path / name).write_text(text)
    nvcc(tmp_path / "kernels.cu", tmp_path / "kernels.so", "-shared", "-Xcompiler", "-fPIC")
    result = provoke(tmp_path, "other-gpu", PYTHON, "-m", "unittest")
    assert (result.status, result.rules) == (66, ["foreign-pointer"]), result.stderr
    assert result.findings[0]["tests"] == ["test_ops.Ops.test_unguarded"]
    assert result.findings[0]["details"][-1].endswith("python -m unittest test_ops.Ops.test_unguarded")
    assert result.report["provoked"] == {"mode": "other-gpu", "tests": 3, "reached_gpu": 2, "failed": 1}


SCRIPT = """import library, torch
def main():
    print(library.positions(torch.zeros(3)).numpy(), __name__)
    assert False
main()
"""


def test_a_script_and_its_patch(project):
    (project / "job.py").write_text(SCRIPT)
    result = provoke(project, "inputs", PYTHON, "job.py", options=["--patch", "fix.patch"])
    assert result.status == 66 and blamed_lines(result) == marked_lines("inputs")[:1], result.stderr
    assert result.stdout == "[0. 1. 2.] __main__\n" and "An assertion ended the script" in result.stderr
    assert "fixes 1 of 1" in result.stderr and "job.py" not in (project / "fix.patch").read_text()


def test_a_warning_does_not_excuse_a_scripts_crash(tmp_path):
    (tmp_path / "library.py").write_text(
        "import torch\ndef scale(x):\n    w = torch.ones(3)\n    w.to(x.device)\n    w.sum()\n    return x * 2\n"
    )
    (tmp_path / "job.py").write_text("import library, torch\nlibrary.scale(torch.zeros(3))\nraise OSError\n")
    result = provoke(tmp_path, "inputs", PYTHON, "job.py")
    assert (result.status, result.rules) == (2, ["discarded-move"]), result.stderr


def test_a_class_that_cannot_be_set_up_counts_as_a_failed_test(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import unittest\nclass Case(unittest.TestCase):\n    setUpClass = lambda: 1 / 0\n    def test_it(self): pass\n"
    )
    result = provoke(tmp_path, "inputs", PYTHON, "-m", "unittest")
    assert result.report["provoked"] == {"mode": "inputs", "tests": 1, "reached_gpu": 0, "failed": 1}


def test_a_crashed_worker_of_xdist_is_a_gap(tmp_path):
    (tmp_path / "test_it.py").write_text("import os\ndef test_it(): os._exit(1)")
    result = provoke(tmp_path, "inputs", *PYTEST, "-n", 1)
    assert result.status == 2 and "A process crashed while it ran a test" in result.stderr, result.stderr


def test_split_says_that_it_needs_accelerate(project):
    (project / "site-packages/accelerate.py").write_text("raise ModuleNotFoundError(name='accelerate')")
    result = provoke(project, "split", *PYTEST, "split_suite.py")
    assert result.status == 2 and "needs accelerate" in result.stderr


@pytest.mark.parametrize(
    ("suite", "gap"),
    [
        ("def test_it(): pass", "No call from the tests"),
        ("import missing", "could not be collected"),
        ("import os\ndef test_it(): os._exit(3)", "did not run to its end"),
    ],
)
def test_a_run_that_checked_nothing_fails(tmp_path, suite, gap):
    (tmp_path / "test_it.py").write_text(suite)
    result = provoke(tmp_path, "inputs", *PYTEST)
    assert result.status == 2 and any(gap in each for each in result.report["gaps"]), result.stderr


@pytest.mark.parametrize(("options", "words"), [(["--simulate", 1], "needs two GPUs"), (["--halt"], "--halt")])
def test_options_that_do_not_suit(options, words):
    result = run(DEVGUARD, "--provoke", "inputs", *options, "true")
    assert result.status == 2 and words in result.stderr


def test_known_findings_replace_no_other_file(tmp_path):
    (tmp_path / "mine").write_text("rule:peer-pointer\n")
    assert run(DEVGUARD, "--write-suppressions", "mine", "true", cwd=tmp_path).status == 2
    assert (tmp_path / "mine").read_text() == "rule:peer-pointer\n"
    for _ in range(2):
        assert simulate(tmp_path, "true", options=["--write-suppressions", "known"]).status == 0


def test_the_summary_tells_of_a_process_that_was_not_provoked(project):
    (project / "test_child.py").write_text(
        "import subprocess, sys\ndef test_child():\n    subprocess.run([sys.executable, '-c', 'import torch'])\n"
    )
    result = provoke(project, "inputs", *PYTEST, "test_child.py")
    assert result.status == 2 and "That process was checked, but not provoked" in result.stderr, result.stderr
