"""A PyTorch that has changed gets one notice for each part that is lost, and the job goes on."""

import re

import pytest
from harness import BUILD, DEVGUARD, PYTHON, ROOT, run, simulate
from pytorch.forked import PROGRAMS, run_forked

CHANGED = PROGRAMS / "changed"
TABLE = (ROOT / "tools/schema/pytorch.h").read_text()
LOSSES = re.findall(r'^    "(.*?)(?: in an unknown way)?: ', TABLE, re.MULTILINE)
# Runs a command with changed_pytorch.cpp just in front of the shim.
IN_FRONT = ["bash", "-c", 'LD_PRELOAD=${LD_PRELOAD/"$0"/$1:$0} exec "${@:2}"', BUILD.resolve() / "lib/libdevguard.so"]
IN_FRONT.append(BUILD / "tests/lib/libchanged_pytorch.so")

LOST_BY_CHANGE = {
    "nothing": [],
    "allocate": ["allocates"],
    "free": ["allocates"],
    "report": ["allocates"],
    "storage-size": ["lays its tensors out"],
    "parse": ["parses arguments"],
    "parser-name": ["parses arguments"],
    "error": ["raises its errors"],
    "initializer": ["makes its exceptions"],
    "wrap": ["returns tensors"],
    "numpy": ["wraps NumPy's arrays"],
    "device": ["describes devices"],
    "generator": ["makes generators"],
    "engine": ["starts backward"],
}


def losses_in(text):
    return re.findall(r"this PyTorch (.*?)(?: in an unknown way)?: ", text)


def by_change(result):
    parts = re.split(r"^== (\S+)\n", result.stderr, flags=re.MULTILINE)[1:]
    return {change: text.partition("\nsum ")[0] for change, text in zip(parts[::2], parts[1::2])}


def test_the_self_test_finds_each_change_and_blames_no_other_part(tmp_path):
    result = simulate(tmp_path, *IN_FRONT, PYTHON, CHANGED / "each_change.py", *LOST_BY_CHANGE)
    assert result.status == 0 and "could not" not in result.stderr, result.stderr
    outputs = by_change(result)
    assert {change: losses_in(text) for change, text in outputs.items()} == LOST_BY_CHANGE, result.stderr
    assert all(text.count("refused") == 2 for text in outputs.values())
    summed_up = losses_in("\n".join(result.report["notices"]))
    assert sorted(summed_up) == sorted({loss for losses in LOST_BY_CHANGE.values() for loss in losses})


def test_the_dry_run_computes_without_a_shortcut_that_fails_its_test(tmp_path):
    result = simulate(tmp_path, *IN_FRONT, PYTHON, CHANGED / "each_change.py", "nothing", "boxed-call", values="cpu")
    assert result.status == 0 and result.stderr.count("\nsum 12.0\n") == 2, result.stderr
    assert [text.count("fails the self-test") for text in by_change(result).values()] == [0, 1], result.stderr
    assert any("shortcut, which is switched off" in notice for notice in result.report["notices"])


def bare(folder, version):
    result = simulate(folder, PYTHON, CHANGED / "bare.py", BUILD / "tests/lib/libtorch_python_bare.so", version)
    assert result.status == 0, result.stderr
    return losses_in("\n".join(result.report["notices"]))


def test_what_is_missing_is_named_at_import_unless_the_release_never_had_it(tmp_path):
    only_by_self_test = {"makes its exceptions", "lays its tensors out"}
    newest = bare(tmp_path, "2.10.0a0+b558c98.nv25.11")
    assert sorted(newest) == sorted(set(LOSSES) - only_by_self_test)
    newer_than_1_10 = {"sets the default device", "waits for collectives", "keeps its current device"}
    newer_than_1_10.add("shares NCCL's ids")
    assert set(newest) - set(bare(tmp_path, "1.10.2")) == newer_than_1_10


def test_a_pytorch_that_never_meets_the_shim_is_named_at_exit(tmp_path):
    assert bare(tmp_path, "unknown-start") == ["starts"]


@pytest.mark.parametrize("where", ["before-cuda", "capture", "compile"])
def test_the_self_test_disturbs_nothing(tmp_path, where):
    result = run_forked(tmp_path, CHANGED / "undisturbed.py", where)
    assert (result.status, result.stdout, result.report.get("notices")) == (0, "undisturbed\n", None), result.stderr


def test_doctor_shows_what_the_self_test_switches_off(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "if 'libdevguard' in open('/proc/self/maps').read():\n    import torch\n    torch._C.Generator = object\n"
    )
    result = run(DEVGUARD, "doctor", "--python", PYTHON, env={"PYTHONPATH": tmp_path})
    assert "limited  PyTorch" in result.stdout and losses_in(result.stdout) == ["makes generators"], result.stdout


@pytest.mark.parametrize(
    "change, named",
    [
        ("del torch.nn.modules.loss._Loss", "torch.nn.modules.loss._Loss"),
        ("known.LOAD = known.LOAD._replace(variables=('renamed',))", "torch/serialization.py"),
        ("known.SAMPLER = known.SAMPLER._replace(path='/torch/moved.py')", "torch/moved.py"),
    ],
)
def test_a_change_in_pytorchs_python_is_named_and_the_error_is_still_explained(tmp_path, change, named):
    program = tmp_path / "job.py"
    program.write_text(
        f"import torch\nRuntimeError('device')\nfrom _devguard.pytorch import known\n{change}\n"
        "stray = torch.ones(3)\ntorch.ones(3, device='cuda') + stray\n"
    )
    result = run_forked(tmp_path, program)
    assert result.report["notices"] == [f"this PyTorch has changed {named}: advice that rests on it is left out"]
    assert result.findings[0]["cause"] == "made-without-device"
