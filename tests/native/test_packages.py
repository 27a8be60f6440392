"""Libraries as they are shipped: with NVIDIA's runtime linked in, or stripped."""

import json
import re
import shutil
from pathlib import Path

import pytest
from harness import DEVGUARD, PYTHON, nvcc, run, simulate

SOURCE = Path(__file__).parent / "programs/engine.cu"
PACKAGE = (
    "import ctypes\nlibrary = ctypes.CDLL(__path__[0] + '/libengine.so')\ndef run(device): return library.run(device)\n"
)


def line_of(marker):
    return next(number for number, line in enumerate(SOURCE.read_text().splitlines(), 1) if line.endswith(marker))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    flags = ["-shared", "-Xcompiler", "-fPIC", "-Xlinker", "--build-id"]
    objects = nvcc(SOURCE, folder / "engine.o", "-c", "-Xcompiler", "-fPIC")
    return {kind: nvcc(objects, folder / f"{kind}.so", *flags, "-cudart", kind) for kind in ("static", "shared")}


def use(folder, library, code, strip=False, options=()):
    package = folder / "site-packages/engine"
    package.mkdir(parents=True, exist_ok=True)
    (package / "__init__.py").write_text(PACKAGE)
    shutil.copy(library, package / "libengine.so")
    if strip:
        assert run("strip", package / "libengine.so").status == 0
    (folder / "mine.py").write_text(f"import engine\n{code}\n")
    return simulate(folder, PYTHON, "mine.py", options=options, env={"PYTHONPATH": package.parent})


def test_a_static_runtime_is_simulated_by_its_symbols(built, tmp_path):
    result = use(tmp_path, built["static"], "engine.run(0)")
    [finding] = result.findings
    assert finding["rule"] == "foreign-pointer" and re.search(
        f"In C\\+\\+ at .*engine.cu:{line_of('SITE')}\n", result.stderr
    )
    assert "torch" not in finding["hint"] and "cudaSetDevice(1)" in finding["hint"]
    twin = use(tmp_path, built["static"], "assert engine.run(1) == 0")
    assert (twin.status, twin.findings, twin.report["checked"]["launches"]) == (0, [], 1), twin.stderr


def test_a_stripped_static_runtime_is_named_by_its_package(built, tmp_path):
    result = use(tmp_path, built["static"], "engine.run(1)", strip=True)
    assert result.status == 2 and "linked statically into the package engine and" in result.stderr


def test_the_first_read_of_a_missing_value_has_its_native_line(built, tmp_path):
    result = use(tmp_path, built["shared"], "engine.library.read_result()")
    assert result.report["dry_run"]["first_read"]["line"] == line_of("READ"), result.stderr
    assert f"engine.cu:{line_of('READ')}." in result.stderr


def test_a_stripped_library_gets_its_lines_later(built, tmp_path):
    result = use(tmp_path, built["shared"], "engine.run(0)", strip=True, options=["--log-dir", "logs"])
    assert "mine.py:2" in result.stderr.partition("Stack, innermost first")[2] and "engine.cu" not in result.stderr
    shutil.rmtree(tmp_path / "site-packages")
    (tmp_path / "debug/deeper").mkdir(parents=True)

    def report():
        later = run(DEVGUARD, "report", "logs", "--debug-dir", "debug", "--json", "later.json", cwd=tmp_path)
        finding = json.loads((tmp_path / "later.json").read_text())["findings"][0]
        assert later.status == 66 and finding["fingerprint"] == result.findings[0]["fingerprint"]
        return later.stdout

    # Another build of the same source must not be taken for it.
    shutil.copy(built["static"], tmp_path / "debug/libengine.so")
    assert re.search("No file in debug has lines for libengine.so, whose build ID is [0-9a-f]{40}", report())
    assert run("objcopy", "--only-keep-debug", built["shared"], tmp_path / "debug/deeper/any.name").status == 0
    assert re.search(f"In C\\+\\+ at .*engine.cu:{line_of('SITE')}\n", report())
    missing = run(DEVGUARD, "report", "logs", "--debug-dir", "nowhere", cwd=tmp_path)
    assert missing.status == 2 and "nowhere is not a folder" in missing.stderr
