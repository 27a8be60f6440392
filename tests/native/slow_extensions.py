"""Advice for code that PyTorch calls, applied to its source. scripts/test-slow clients runs these."""

import re
import shutil
from pathlib import Path

import pytest
from harness import CUDA, PYTHON, nvcc, run, simulate

PROGRAMS = Path(__file__).parent / "programs"
STREAM_BUGS = [("reads_early", "stream-race"), ("writes_late", "stream-race"), ("capture", "escapes-capture")]
STREAM_FIXES = {
    "extension.cpp": ("c10::cuda::getCurrentCUDAStream()", "{}"),
    "stable_extension.cpp": (
        "aoti_torch_get_current_cuda_stream(tensor.get_device_index(), &stream)",
        "[tensor = source] {{ void* stream; {}; return static_cast<cudaStream_t>(stream); }}()",
    ),
}


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    return nvcc(PROGRAMS / "kernel.cu", tmp_path_factory.mktemp("built") / "kernel.o", "-c", "-Xcompiler", "-fPIC")


def call(folder, library, *words, options=("--races",)):
    return simulate(folder, PYTHON, PROGRAMS / "caller.py", library, *words, options=options)


def build(source, kernel):
    [torch] = PYTHON.parent.parent.glob("lib/*/site-packages/torch")
    flags = ["-std=c++20", "-g", "-shared", "-fPIC", "-DUSE_CUDA", f"-I{torch}/include", f"-I{CUDA}/include"]
    libraries = [f"-L{torch}/lib", f"-L{CUDA}/lib", "-lc10", "-lc10_cuda", "-ltorch_cpu", "-ltorch_cuda", "-lcudart"]
    result = run("c++", *flags, source, kernel, *libraries, "-o", source.with_suffix(".so"))
    assert result.status == 0, result.stderr
    return source.with_suffix(".so")


@pytest.mark.parametrize(("way", "rule"), STREAM_BUGS)
def test_a_library_behind_ctypes_is_given_the_current_stream(kernel, tmp_path, way, rule):
    library = nvcc(kernel, tmp_path / "library.so", "-shared")
    [finding] = call(tmp_path, library, way).findings
    assert finding["rule"] == rule and "torch.cuda.current_stream(tensor.device).cuda_stream" in finding["hint"]
    assert not call(tmp_path, library, way, "fixed").findings


def test_pytorchs_own_guards_choose_no_device(kernel, tmp_path):
    result = call(tmp_path, nvcc(kernel, tmp_path / "library.so", "-shared"), "other_gpu")
    assert result.rules == ["foreign-pointer"] and "was made current" not in result.stderr
    assert "torch.cuda.device" in result.findings[0]["hint"] and "CUDAGuard" not in result.stderr


@pytest.mark.parametrize(("name", "guard"), [("extension.cpp", "CUDAGuard"), ("stable_extension.cpp", "DeviceGuard")])
def test_an_extension_is_cured_in_its_own_terms(kernel, tmp_path, name, guard):
    source = Path(shutil.copy(PROGRAMS / name, tmp_path))
    library = build(source, kernel)
    result = call(tmp_path, library, "other_gpu", options=["--patch", "fixes.diff", "--source-root", tmp_path])
    assert f"::{guard} guard(" in result.findings[0]["hint"] and re.search(
        r"In C\+\+ at .*kernel.cu:4\n", result.stderr
    )
    assert run("git", "apply", "fixes.diff", cwd=tmp_path).status == 0, result.stderr

    advice, argument = STREAM_FIXES[name]
    for way, rule in STREAM_BUGS:
        [finding] = call(tmp_path, library, way).findings
        assert finding["rule"] == rule and advice in finding["hint"], finding["hint"]
    source.write_text(source.read_text().replace("nullptr", argument.format(advice)))

    library = build(source, kernel)
    for way in ["other_gpu", *dict(STREAM_BUGS)]:
        cured = call(tmp_path, library, way)
        assert (cured.status, cured.findings) == (0, []), cured.stderr
