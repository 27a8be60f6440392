"""The simulator alone, without the shim."""

import json
import re
import shutil
from pathlib import Path

import pytest
from harness import BUILD, CUDA, DEVGUARD, LATE, PROGRAMS, PROMPT, PYTHON, run, simulate
from pytorch.forked import run_forked
from simulator import probe_results

HERE = Path(__file__).parent
LIBRARIES = BUILD / "lib/devguard/simulator"
PROBE = PROGRAMS / "cuda_probe"
CHECKS = HERE / "programs/machine_checks.py"


def dry_run(folder, *command, options=(), **settings):
    """Runs a command that must succeed. Returns the result, and the (event, name) of each record of the simulator."""
    result = simulate(folder, *command, options=["--no-shim", "--log-dir", folder / "logs", *options], **settings)
    assert result.status == 0, result.stderr
    lines = [line for path in (folder / "logs").glob("*.sim.jsonl") for line in path.read_text().splitlines()]
    return result, [(record["event"], record.get("name")) for record in map(json.loads, lines)]


def exports(library):
    return {line.split()[2] for line in run("nm", "-D", "--defined-only", library).stdout.splitlines()}


@pytest.mark.parametrize("mode", [PROMPT, LATE], ids=["prompt", "late"])
def test_calls_return_what_is_documented(tmp_path, mode):
    result, records = dry_run(tmp_path, PROBE, env=mode)
    checks, skipped = probe_results.read(result.stdout)
    assert [check for check in checks if check.got != check.expected] == []
    assert len(checks) > 300 and list(skipped) == ["location_query_spares_a_multicast_handle"]
    assert "unmodelled" not in dict(records)


@pytest.mark.parametrize(
    ("check", "settings"),
    [
        ("visible_devices", {"devices": 16}),
        (
            "small_machine_without_peers",
            {"options": ["--gpu", "h100", "--gpu-memory", "1G", "--no-peer-access", "--pageable-access"]},
        ),
        ("three_runtimes", {}),
        ("allocations_keep_apart", {}),
        ("pools_and_reserved_ranges_lie_low", {}),
        ("only_runtime_13_takes_a_foreign_stream", {}),
        ("named_functions_fail", {"env": {"DEVGUARD_SIM_FAIL": "cuFuncGet,cuFuncGetParamInfo,cuKernelGetName"}}),
        ("old_driver", {"env": {"DEVGUARD_SIM_DRIVER_VERSION": 12020}}),
        ("illegal_address", {"env": {"DEVGUARD_SIM_FAULTS": 1}}),
    ],
)
def test_machine(tmp_path, check, settings):
    assert "unmodelled" not in dict(dry_run(tmp_path, PYTHON, CHECKS, check, **settings)[1])


def test_late_work_ends_only_when_something_waits(tmp_path):
    result, _ = dry_run(tmp_path, PYTHON, HERE / "programs/late_checks.py", env=LATE)
    assert result.stdout == "released\n", result.stderr


def test_computed_values_arrive_late(tmp_path):
    result = run_forked(tmp_path, HERE / "programs/late_values.py", values="cpu", late=True)
    assert (result.status, result.rules) == (0, []), result.stderr


def test_host_memory_runs_out_with_a_clear_error(tmp_path):
    result, _ = dry_run(tmp_path, PYTHON, CHECKS, "host_runs_out", env={"DEVGUARD_SIM_HOST_ROOM": 512 << 20})
    assert "the host, not the simulated GPU, is out of memory: the job needs 1024 MiB" in result.stderr


def test_unmodelled_function_fails_and_is_named(tmp_path):
    result, records = dry_run(tmp_path, PYTHON, CHECKS, "unmodelled_function")
    assert records == [("unmodelled", "cudaMallocArray")]
    assert "cudaMallocArray" in result.stderr


def test_reading_a_kernels_result_is_logged(tmp_path):
    records = dry_run(tmp_path, PYTHON, CHECKS, "reads_a_kernels_result")[1]
    assert records == [("uncomputed", "touch"), ("read-uncomputed", "touch")]


def test_stand_in_beats_absolute_paths_and_bundled_copies(tmp_path):
    real = CUDA / "lib/libcudart.so.13"
    bundled = shutil.copy(real, tmp_path / "libcudart-1b2c3d4e.so.13")
    dry_run(tmp_path, PYTHON, CHECKS, "any_name_loads_the_stand_in", real, bundled)


@pytest.mark.parametrize("loaded_first", [False, True])
def test_extension_linked_to_a_bundled_runtime(tmp_path, loaded_first):
    name = "libcudart.1b2c3d4e.so.12"
    (tmp_path / "bundled.map").write_text("libcudart.so.12 { global: *; };")
    compile_c = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-x", "none", "-o"]
    bundled = [name, f"-Wl,-soname,{name}", "-Wl,--version-script=bundled.map"]
    assert run(*compile_c, *bundled, cwd=tmp_path, stdin="int cudaSetDevice(int d) { return -1; }").status == 0
    extension = "int cudaSetDevice(int); int choose(int d) { return cudaSetDevice(d); }"
    assert run(*compile_c, "extension.so", name, "-Wl,-rpath,$ORIGIN", cwd=tmp_path, stdin=extension).status == 0
    first = "CDLL('libcudart.so.12');" if loaded_first else ""
    dry_run(tmp_path, PYTHON, "-c", f"from ctypes import CDLL; {first} assert CDLL('./extension.so').choose(5) == 101")


def test_runs_from_a_path_with_spaces_beside_jemalloc(tmp_path):
    home = tmp_path / "my tools"
    shutil.copytree(BUILD / "lib", home / "lib")
    (home / "bin").mkdir()
    devguard = shutil.copy(DEVGUARD, home / "bin")
    job = PYTHON, CHECKS, "three_runtimes"
    result = run(devguard, "--simulate", 2, "--no-shim", *job, cwd=tmp_path, env={"LD_PRELOAD": "libjemalloc.so.2"})
    assert result.status == 0 and "ld.so" not in result.stderr, result.stderr


def test_every_public_function_exists():
    assert exports(CUDA / "lib/libcudart.so.13") <= exports(LIBRARIES / "libcudart.so.13")
    header = run("c++", "-E", "-P", "-D__CUDA_API_VERSION_INTERNAL", CUDA / "include/cuda.h").stdout
    declared = set(re.findall(r"\bCUresult +(cu\w+) *\(", header))
    assert len(declared) > 600 and declared <= exports(LIBRARIES / "libcuda.so.1")


def test_pytorch(tmp_path):
    records = dry_run(tmp_path, PYTHON, HERE / "programs/pytorch_checks.py", devices=3)[1]
    assert not {"unmodelled", "static-runtime"} & dict(records).keys(), records


def test_comparison_names_differences(tmp_path):
    text = simulate(tmp_path, PROBE, "allocation_errors", devices=1, options=["--no-shim"]).stdout
    same, changed = (probe_results.read(each)[0] for each in (text, text.replace("\t2\t2", "\t2\t0")))
    assert probe_results.differences(same, same) == []
    (difference,) = probe_results.differences(same, changed)
    assert difference.endswith("the simulator gives 2, this machine 0")
    assert probe_results.differences(same, same[:-1])[0].endswith("does not get there")
