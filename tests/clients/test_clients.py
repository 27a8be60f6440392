"""Real clients of CUDA under the shim, on the simulator. Those that compile for long are in slow_clients.py."""

import pytest
from clients.running import PROGRAMS, assert_silent, check_bug_and_twin, check_training, own_caches
from harness import BUILD, PYTHON, nvcc, run, simulate


def test_triton_kernel(tmp_path):
    source = PROGRAMS / "triton_kernel.py"
    check_bug_and_twin(tmp_path, source, PYTHON, source, **own_caches(tmp_path))


def test_driver_bindings(tmp_path):
    source = PROGRAMS / "driver_bindings.py"
    check_bug_and_twin(tmp_path, source, PYTHON, source)


def test_static_runtime(tmp_path):
    source = PROGRAMS / "static_runtime.cu"
    program = nvcc(source, tmp_path / "program", "-cudart", "static", "-L", BUILD / "lib/devguard/simulator")
    assert "cudaMalloc" not in run("nm", "-D", program).stdout
    check_bug_and_twin(tmp_path, source, program)


@pytest.mark.parametrize("allocator", ["backend:native", "expandable_segments:True", "backend:cudaMallocAsync"])
def test_training_and_graphs_are_silent(tmp_path, allocator):
    check_training(tmp_path, "eager", "graph", env={"PYTORCH_CUDA_ALLOC_CONF": allocator})


def test_triton_kernels_and_other_libraries_operators_have_values(tmp_path):
    result = simulate(tmp_path, PYTHON, PROGRAMS / "computed_kernels.py", values="cpu", **own_caches(tmp_path))
    assert_silent(result)
    assert not result.report["inconclusive"], result.stderr
