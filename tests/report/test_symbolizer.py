"""The symbolizer, on stacks of real programs."""

import json
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from harness import BUILD, CUDA, SHIM, nvcc, run

SYMBOLIZER = BUILD / "lib/devguard/devguard-symbolizer"
SOURCE = Path(__file__).parent / "programs/launches.cu"
SITES = [number for number, line in enumerate(SOURCE.read_text().splitlines(), 1) if line.endswith("// SITE")]
TORCH = Path(sysconfig.get_path("purelib")) / "torch"


def symbolize(native=(), python=(), options=(), cwd=None, **keys):
    raw = {"rule": "foreign-pointer", "severity": "error", "message": "m", "hint": "h", **keys}
    result = run(
        SYMBOLIZER, *options, cwd=cwd, stdin=json.dumps({**raw, "stack": {"native": native, "python": python}})
    )
    assert result.status == 0, result.stderr
    result.head, record, result.line, result.rest = result.stdout.split("\n", 3)
    result.record = json.loads(record)
    return result


def python_frame(function, file, line=1, entry=True, **more):
    return {"function": function, "file": str(file), "line": line, "entry": entry, **more}


@pytest.fixture(scope="module", params=["-O0", "-O2"])
def program(request, tmp_path_factory):
    wrapped = [
        f"-Xlinker=--wrap=__cuda{name}" for name in ("LaunchKernel", "PushCallConfiguration", "PopCallConfiguration")
    ]
    built = nvcc(SOURCE, tmp_path_factory.mktemp("launches") / "launches", request.param, *wrapped)
    return built, [json.loads(line) for line in run(built, env={"LD_LIBRARY_PATH": CUDA / "lib"}).stdout.splitlines()]


def test_native_stacks(program, tmp_path):
    """One test, because a parallel run would build the program again for each."""
    built, stacks = program
    results = [symbolize(stack, cwd=SOURCE.parent) for stack in stacks]
    assert [result.record["site"]["line"] for result in results] == SITES, [result.rest for result in results]
    assert results[0].line == f"devguard: error: foreign-pointer at launches.cu:{SITES[0]}: m"
    assert results[0].record["site"]["function"] == "scale(float*)" and "kernels::scale<<<" in results[0].rest
    inlined, caller = [frame for frame in results[1].record["stack"] if not frame.get("framework")]
    assert (inlined["inlined"], caller["function"], caller["source"]) == (True, "main", "inlined_launch();")

    copy = shutil.copy(built, tmp_path / "stripped")
    moved = [{**frame, "module": frame["module"].replace(str(built), str(copy))} for frame in stacks[0]]
    run("objcopy", "--only-keep-debug", copy, tmp_path / "stripped.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink", tmp_path / "stripped.debug", copy)
    assert symbolize(moved).record["site"]["line"] == SITES[0]
    (tmp_path / "stripped.debug").unlink()
    bare = symbolize(moved)
    assert (
        set(bare.record["site"]) == {"module", "offset", "build_id"}
        and " at stripped+0x" in bare.line
        and "with -g" in bare.rest
    )


def test_files_that_are_not_modules_degrade(tmp_path):
    (tmp_path / "cut.so").write_bytes(SHIM.read_bytes()[:5000])
    paths = [tmp_path / "cut.so", tmp_path / "missing.so", tmp_path, "/dev/zero", SOURCE]
    stack = symbolize([{"module": str(path), "offset": 16} for path in paths]).record["stack"]
    assert [(frame["module"], frame["offset"]) for frame in stack] == [(str(path), 16) for path in paths]


def eval_loop():
    with open("/proc/self/maps") as maps:
        modules = sorted({line.split()[-1] for line in maps if "libpython" in line}) or [
            str(Path(sys.executable).resolve())
        ]
    symbols = run("nm", "-D", modules[0]).stdout.splitlines()
    (address,) = [line.split()[0] for line in symbols if line.endswith(" _PyEval_EvalFrameDefault")]
    return {"module": modules[0], "offset": int(address, 16) + 8}


def test_python_frames_take_the_place_of_the_interpreters_loop():
    loop, extension = eval_loop(), {"module": "/opt/extension.so", "offset": 1}
    python = [python_frame("a", "a.py", entry=False), python_frame("b", "b.py"), python_frame("c", "c.py")]

    def order(*native):
        stack = symbolize(native, python).record["stack"]
        return "".join(
            f["function"] if f["language"] == "python" else "-" if f.get("framework") else "X" for f in stack
        )

    assert order(extension, loop, extension, loop) == "XabXc"
    assert order(extension, loop, extension) == "XabcX"
    assert order(extension, {**loop, "offset": 1}, extension) == "Xabc-X"
    assert order({"module": str(SHIM), "offset": 1}) == "abc"


def test_the_site_is_the_users_innermost_python_frame(tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/mine.py").write_text("first\n    y = f(x)\r\n")
    skipped = [TORCH / "nn/functional.py", json.__file__, "<frozen runpy>", "/e/site-packages/triton/runtime/jit.py"]
    ours = ["<devguard>/entry.py", "/opt/lib/devguard/python/values.py"]
    python = [python_frame("f", file) for file in ours + skipped] + [python_frame("mine", "torch/mine.py", 2)]
    record = symbolize([{"module": "/opt/extension.so", "offset": 1}], python, cwd=tmp_path, id=7, device=1).record
    assert record["site"] == {
        "file": str(tmp_path / "torch/mine.py"),
        "line": 2,
        "function": "mine",
        "source": "y = f(x)",
    }
    assert [frame.get("framework", False) for frame in record["stack"]] == [False, True, True, True, True, False]
    assert (record["id"], record["device"]) == (7, 1)


def test_fingerprints_ignore_the_checkout_and_the_devices():
    def fingerprint(file="/a/train.py", line=1, **keys):
        return symbolize(python=[python_frame("f", file, line)], **keys).head

    assert fingerprint() == fingerprint("/b/train.py", message="on cuda:3", device="cuda:3")
    assert len({fingerprint(), fingerprint(line=2), fingerprint("/a/test.py"), fingerprint(rule="host-pointer")}) == 4


def test_the_report_of_a_pytorch_error():
    def made(line, source):
        return {"python": [python_frame("f", "<cell 1>", line, source=source)]}

    table = {"name": "position.table", "device": "cpu", "type": "float32[16, 8]", "stack": made(12, "t = randn(16, 8)")}
    result = symbolize(
        python=[
            python_frame("linear", TORCH / "nn/functional.py"),
            python_frame("forward", "<cell 1>", 15, source="x + t"),
        ],
        rule="tensor-device-mismatch",
        operands=[
            {"name": "x", "device": "cuda:0", "type": "float32[8]", "stack": made(25, "")},
            {**table, "culprit": True},
        ],
        culprit=table,
        details=["It stayed behind."],
    )
    assert result.record["culprit"]["origin"]["line"] == 12
    assert result.rest.splitlines() == [
        "    x + t",
        "  x               cuda:0  float32[8]      made at <cell 1>:25",
        "  position.table  cpu     float32[16, 8]  made at <cell 1>:12    <- in the wrong place",
        "    t = randn(16, 8)",
        "  It stayed behind.",
        "  Fix: h",
        "",
        "  Stack, innermost first:",
        "    ... 1 frame in PyTorch",
        "    <cell 1>:15 in forward",
        "  To suppress: rule:tensor-device-mismatch file:<cell?1> function:forward origin:<cell?1>:f@94e4fd",
    ]


def test_the_good_lines_of_a_bad_suppression_file_apply(tmp_path):
    (tmp_path / "s.txt").write_text("nonsense\nfunction:f\n")
    result = symbolize(python=[python_frame("f", "a.py")], options=["--suppressions", "s.txt"], cwd=tmp_path)
    assert result.head.endswith(" suppressed") and result.record["suppressed"] == "function:f"
    assert result.stderr.startswith("devguard: ") and "s.txt:1: " in result.stderr


def test_a_name_is_no_command_to_a_ci_runner():
    result = symbolize(python=[python_frame("##[error]f", "::error::a.py")], message="##vso[task.complete]")
    assert not re.search(r"(?m)^\s*::|##\w*\[", f"{result.line}\n{result.rest}")
    assert result.record["site"]["function"] == "##[error]f"


def test_a_relative_script_is_found_after_the_job_has_changed_folder(tmp_path, monkeypatch):
    (tmp_path / "train.py").write_text("x + y\n")
    monkeypatch.setenv("PWD", str(tmp_path))
    before, after = (symbolize(python=[python_frame("f", "train.py")], cwd=cwd) for cwd in (tmp_path, "/"))
    assert before.record == after.record
