"""Installs devguard in each supported way, under a path with a space. Run by scripts/test-slow release."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from harness import BUILD, CUDA, PYTHON, ROOT, nvcc, run

# What a manylinux_2_28 system has.
SYSTEM_LIBRARIES = {"libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0", "libgcc_s.so.1"}
SYSTEM_LIBRARIES |= {"ld-linux-x86-64.so.2"}
NEWEST_VERSIONS = {"GLIBC": (2, 28), "GCC": (7, 0, 0)}

NATIVE_BUG = """#include <cuda_runtime.h>
__global__ void scale(float* values) { *values *= 2; }
int main() {
  float* values;
  cudaMalloc(&values, 4);
  cudaSetDevice(1);
  scale<<<1, 1>>>(values);
}
"""
PYTORCH_BUG = """import torch
table = torch.ones(2)
assert torch.ones(2, device="cuda:1").sum().item() == 2
torch.ones(2, device="cuda:1") + table
"""


def must(*words):
    result = run(*words)
    assert result.status == 0, result.stdout + result.stderr
    return result.stdout


def newest(pattern):
    return max((ROOT / "dist").glob(pattern), key=lambda path: path.stat().st_mtime)


def with_pip(home, what):
    must(sys.executable, "-m", "venv", home)
    # Not through the harness, whose patience a whole build can outlast.
    subprocess.run([home / "bin/python", "-m", "pip", "install", what], check=True)


def from_tarball(home):
    with tarfile.open(newest("*x86_64.tar.gz")) as archive:
        archive.extractall(home.parent / "unpacked")
    shutil.move(next((home.parent / "unpacked").iterdir()), home)


def with_cmake(home):
    must("cmake", "--install", BUILD, "--prefix", home.parent / "elsewhere")
    shutil.move(home.parent / "elsewhere", home)


INSTALLERS = {
    "wheel": lambda home: with_pip(home, newest("*x86_64.whl")),
    "tarball": from_tarball,
    "cmake": with_cmake,
    "git": lambda home: with_pip(home, f"git+{ROOT.as_uri()}"),
}


@pytest.mark.parametrize("way", INSTALLERS)
def test_an_installation_finds_bugs(way, tmp_path):
    home = tmp_path / "my tools"
    INSTALLERS[way](home)
    (tmp_path / "bug.cu").write_text(NATIVE_BUG)
    (tmp_path / "bug.py").write_text(PYTORCH_BUG)
    program = nvcc(tmp_path / "bug.cu", tmp_path / "bug")
    env = {"PATH": f"{home}/bin:/usr/bin:/bin", "XDG_CACHE_HOME": tmp_path / "cache"}
    for command, lines in (([program], (7, 5)), ([PYTHON, "bug.py"], (4, 2))):
        result = run("env", "devguard", "--simulate", 2, "--json", "report.json", *command, cwd=tmp_path, env=env)
        result.report = json.loads((tmp_path / "report.json").read_text())
        (finding,) = result.findings
        assert (finding["site"]["line"], finding["culprit"]["origin"]["line"]) == lines, result.stderr
        assert not any("libdevguard" in frame.get("module", "") for frame in finding["stack"])
    doctor = run("env", "devguard", "doctor", env=env)
    assert doctor.status == 0 and "ok       Stacks" in doctor.stdout, doctor.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    home = tmp_path_factory.mktemp("wheel") / "my tools"
    INSTALLERS["wheel"](home)
    return home


@pytest.fixture
def dry_run(wheel, tmp_path):
    """Runs the wheel's devguard in a folder outside the checkout, with compile caches of its own."""
    for folder in ("clients", "dryrun"):
        shutil.copytree(ROOT / "tests" / folder / "programs", tmp_path, dirs_exist_ok=True)
    env = {"PATH": f"{wheel}/bin:{CUDA}/bin:/usr/bin:/bin", "XDG_CACHE_HOME": tmp_path / "cache"}
    env |= {"TRITON_CACHE_DIR": tmp_path / "triton", "TORCHINDUCTOR_CACHE_DIR": tmp_path / "inductor"}

    def start(*words):
        result = run("env", "devguard", "--simulate", 2, "--json", "report.json", *words, cwd=tmp_path, env=env)
        result.report = json.loads((tmp_path / "report.json").read_text())
        return result

    return start


@pytest.mark.parametrize("words", [["computed_kernels.py"], ["compiled_values.py", "default"]], ids=lambda w: w[0])
def test_the_wheel_computes_triton_kernels_and_compiled_models(dry_run, words):
    result = dry_run(PYTHON, *words)
    assert (result.status, result.findings, result.report["inconclusive"]) == (0, [], False), result.stderr


def test_the_wheel_computes_small_operators_without_python(dry_run):
    result = dry_run(PYTHON, "small_operators.py")
    assert (result.status, result.stdout.split()[1:]) == (0, ["0"]), result.stderr


@pytest.mark.parametrize(
    "build", ["nvcc -g bug.cu -o bug && ./bug", "cmake -B out -DCMAKE_BUILD_TYPE=Debug && cmake --build out && out/bug"]
)
def test_the_wheel_simulates_a_default_build(dry_run, tmp_path, build):
    (tmp_path / "bug.cu").write_text(NATIVE_BUG)
    project = "cmake_minimum_required(VERSION 3.21)\nproject(bug CUDA)\nadd_executable(bug bug.cu)\n"
    (tmp_path / "CMakeLists.txt").write_text(project)
    result = dry_run("sh", "-c", build)
    assert [(each["rule"], each["site"]["line"]) for each in result.findings] == [("foreign-pointer", 7)], result.stderr


def test_the_wheel_says_what_does_not_fit(dry_run, tmp_path):
    (tmp_path / "large.py").write_text(
        "import torch\nfirst = torch.empty(5 << 30, device='cuda:1')\nsecond = torch.empty(2 << 30, device='cuda:1')\n"
    )
    result = dry_run("--gpu-memory", "24G", "--values", "none", "--html", "report.html", PYTHON, "large.py")
    (row,) = [row for row in result.report["memory"] if row["device"] == "cuda:1"]
    assert (row["peak_bytes"], row["holders"][0]["line"]) == (20 << 30, 2), result.stderr
    assert "A GPU ran out of memory" in result.stderr and "simulator's doing" not in result.stderr
    assert "20.0 GiB from large.py:2" in (tmp_path / "report.html").read_text()


def test_the_wheels_kernel_explains_under_the_cell(wheel, tmp_path):
    env = {"JUPYTER_DATA_DIR": tmp_path, "PYTHONPATH": os.environ["DEVGUARD_TEST_NOTEBOOK"]}
    env["XDG_CACHE_HOME"] = tmp_path / "cache"
    assert run(wheel / "bin/devguard", "--simulate", 2, "--install-kernel", PYTHON, env=env).status == 0
    result = run(
        PYTHON, shutil.copy(ROOT / "tests/clients/programs/notebook_client.py", tmp_path), cwd=tmp_path, env=env
    )
    assert "tensor-device-mismatch at <cell 3>:1" in result.stdout, result.stdout + result.stderr


def test_the_wheels_plugin_fails_a_test(wheel, tmp_path):
    (site,) = wheel.glob("lib/python*/site-packages")
    (tmp_path / "test_bug.py").write_text("import torch\ndef test_bug():\n    torch.ones(2).cuda() + torch.ones(2)\n")
    env = {"PATH": f"{wheel}/bin:/usr/bin:/bin", "PYTHONPATH": site, "XDG_CACHE_HOME": tmp_path / "cache"}
    result = run(PYTHON, "-m", "pytest", "--devguard-simulate", 2, cwd=tmp_path, env=env)
    assert result.status == 1 and "tensor-device-mismatch at test_bug.py:3" in result.stdout, result.stderr
    assert "test_bug" in (tmp_path / ".pytest_cache/v/cache/lastfailed").read_text()


@pytest.fixture
def release(tmp_path):
    from_tarball(tmp_path / "release")
    return tmp_path / "release"


def elf_files(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.read_bytes()[:4] == b"\x7fELF"]


def test_symbol_versions_are_those_of_glibc_2_28(release):
    assert len(elf_files(release)) > 20
    for path in elf_files(release):
        is_self_contained = "vendor" in path.parts or path.name in ("devguard", "devguard-symbolizer")
        needs = must("readelf", "--version-info", "--wide", path).partition("Version needs section")[2]
        for family, number in re.findall(r"Name: (GLIBC|GCC)_(\S+)", needs):
            if family == "GLIBC" or not is_self_contained:
                assert tuple(map(int, number.split("."))) <= NEWEST_VERSIONS[family], (path.name, family, number)


def test_every_needed_library_is_the_systems_or_carried(release):
    vendored = {path.name for path in (release / "lib/devguard/vendor").iterdir()}
    for path in elf_files(release):
        dynamic = must("readelf", "--dynamic", path)
        # What is loaded into the job must not bring a second libstdc++ or zlib with it.
        is_loaded_into_job = path.name.startswith("lib") and "vendor" not in path.parts
        beside = {other.name for other in path.parent.iterdir()}
        allowed = SYSTEM_LIBRARIES | (beside if is_loaded_into_job else vendored)
        assert set(re.findall(r"NEEDED.*\[(.*)\]", dynamic)) <= allowed, path.name
        for folders in re.findall(r"R(?:UN)?PATH.*\[(.*)\]", dynamic):
            assert all(folder.startswith("$ORIGIN") for folder in folders.split(":")), (path.name, folders)


def test_the_release_starts_on_glibc_2_28_itself(release):
    """Runs on the loader and libc of the sysroot, which are a real 2.28."""
    (cache,) = (ROOT / "build/release").glob("cmake-*/CMakeCache.txt")
    toolchain = Path(re.search(r"CMAKE_PREFIX_PATH:\w+=(.*)", cache.read_text())[1])
    old = toolchain / "x86_64-conda-linux-gnu/sysroot/lib64"
    loader = [old / "ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", f"{old}:{toolchain}/lib"]
    assert "2.28" in must(*loader, old / "libc.so.6")
    inside = [release / "lib/libdevguard.so", *sorted((release / "lib/devguard/simulator").glob("libcu*.so.*"))]
    env = {"LD_PRELOAD": ":".join(map(str, inside)), "LD_BIND_NOW": "1"}
    result = run(*loader, release / "bin/devguard", "rules", env=env)
    assert (result.status, result.stderr) == (0, "")
    result = run(*loader, release / "lib/devguard/devguard-symbolizer", stdin='{"rule": "host-pointer"}')
    assert result.status == 0, result.stderr


def test_licence_notices(release):
    notices = release / "share/doc/devguard/third-party"
    listed = re.findall(r"^(\S+) [0-9.]+: ", (notices / "NOTICE").read_text(), re.MULTILINE)
    assert {"elfutils", "libunwind", "simdjson", "spdlog", "cli11", "libstdcxx", "zstd", "lz4-c"} <= set(listed)
    assert all(any((notices / name).iterdir()) for name in listed)
