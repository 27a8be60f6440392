"""CuPy, numba and JAX do what doctor and the summary say. scripts/test-slow clients runs these."""

import os
import re

import pytest
from clients.running import PROGRAMS
from harness import DEVGUARD, run, simulate

PYTHON = os.environ["DEVGUARD_TEST_OTHER_LIBRARIES"]
NUMBA = (PROGRAMS / "numba_launch.py").read_text()
LAUNCH = "add[1, 8](values, more)  # LAUNCH"


def run_numba(folder, source):
    (folder / "job.py").write_text(source)
    result = simulate(folder, PYTHON, "job.py", values="cpu")
    assert result.report["checked"]["launches"] == 1, result.stderr
    assert "numba's launches and copies are checked, but its kernels compute nothing" in result.stderr
    return result


def only_finding(folder, source, culprit):
    (finding,) = run_numba(folder, source).findings
    lines = source.splitlines()
    assert finding["rule"] == "foreign-pointer" and "torch" not in finding["hint"]
    assert finding["site"]["file"].endswith("job.py") and lines[finding["site"]["line"] - 1].endswith("LAUNCH")
    assert lines[finding["culprit"]["origin"]["line"] - 1].endswith(culprit)
    return finding


def advised(finding, start):
    """The first piece of code in the advice that starts so."""
    return re.search(f"`({re.escape(start)}.*?)`", finding["hint"])[1]


@pytest.mark.parametrize(("start", "separator"), [("with cuda.gpus", "\n    "), ("cuda.select_device", "\n")])
def test_numbas_advice_to_select_a_device_cures(tmp_path, start, separator):
    code = advised(only_finding(tmp_path, NUMBA, "VALUES"), start)
    cured = run_numba(tmp_path, NUMBA.replace(LAUNCH, code + separator + LAUNCH))
    assert (cured.status, cured.findings) == (0, []), cured.stderr


def test_numbas_advice_for_one_stray_array_cures(tmp_path):
    making = "more = cuda.to_device(ones)  # MORE"
    source = NUMBA.replace(f"    {making}", making).replace(LAUNCH, f"with cuda.gpus[1]:\n    {LAUNCH}")
    finding = only_finding(tmp_path, source, "MORE")
    assert "`cuda.to_device`" in finding["hint"]
    cured = run_numba(tmp_path, source.replace(making, f"{advised(finding, 'with cuda.gpus')}\n    {making}"))
    assert (cured.status, cured.findings) == (0, []), cured.stderr


def test_jax_is_checked_on_simulated_gpus_and_computes_nothing(tmp_path):
    result = simulate(tmp_path, PYTHON, PROGRAMS / "jax_training.py", values="cpu")
    assert (result.status, result.findings, result.stdout) == (0, [], "gpu 2 0.0\n"), result.stderr
    assert result.report["checked"]["launches"] > 0 and result.report["inconclusive"]
    assert "JAX's launches and copies are checked" in result.stderr and "JAX_PLATFORMS=cpu" in result.stderr


def test_jax_computes_on_the_cpu_as_advised(tmp_path):
    result = simulate(tmp_path, PYTHON, PROGRAMS / "jax_training.py", values="cpu", env={"JAX_PLATFORMS": "cpu"})
    assert (result.status, result.stdout) == (0, "cpu 1 256.0\n") and "JAX's" not in result.stderr, result.stderr


def test_jax_without_its_plugin_is_said_to_be_unchecked(tmp_path):
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins/__init__.py").touch()  # Hides the installed ones.
    result = simulate(tmp_path, PYTHON, PROGRAMS / "jax_training.py", env={"PYTHONPATH": tmp_path})
    assert result.stdout == "cpu 1 256.0\n" and "JAX ran on the CPU, unchecked" in result.stderr, result.stderr


def test_cupys_static_runtime_is_simulated_and_its_advice_cures(tmp_path):
    start = (
        "import cupy\nwith cupy.cuda.Device(1): array = cupy.ones(8)\n"
        "clear = cupy.RawKernel('extern \"C\" __global__ void clear(double* a) { *a = 0; }', 'clear')\n"
    )
    launch = "clear((1,), (1,), (array,))"
    result = simulate(tmp_path, PYTHON, "-c", start + launch)
    (finding,) = result.findings
    assert finding["rule"] == "foreign-pointer" and "was made current" not in result.stderr
    cured = simulate(tmp_path, PYTHON, "-c", f"{start}{advised(finding, 'with ')} {launch}")
    assert (cured.status, cured.findings, cured.report["checked"]["launches"]) == (0, [], 2), cured.stderr


def test_doctor_has_a_row_for_each_that_is_installed():
    rows = re.compile(r"^  limited  (CuPy|numba|JAX) ", re.MULTILINE)
    assert rows.findall(run(DEVGUARD, "doctor", "--python", PYTHON).stdout) == ["CuPy", "numba", "JAX"]
    assert not rows.findall(run(DEVGUARD, "doctor", "--python", "/usr/bin/python3").stdout)
