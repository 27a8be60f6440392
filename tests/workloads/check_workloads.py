"""Each program must run in silence, and with one line changed, devguard must name that line.

scripts/test-slow workloads runs this file. Its name keeps it out of the ordinary test run.
"""

import re
import textwrap

import pytest
from harness import run, simulate
from workloads.catalogue import ENVIRONMENT, WORKLOADS, assert_trained_in_silence

each_workload = pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)


def dry_run(workload, folder, source, *options):
    return simulate(folder, *workload.command(folder, source), values="cpu", options=options, env=ENVIRONMENT)


@each_workload
@pytest.mark.parametrize("options", [(), ("--races",)], ids=["default", "races"])
def test_runs_in_silence(workload, options, tmp_path):
    result = dry_run(workload, tmp_path, workload.source, *options)
    assert_trained_in_silence(result)
    assert not result.report["inconclusive"] and not result.report["dry_run"].get("unmodelled"), result.stderr


@each_workload
def test_names_the_planted_line(workload, tmp_path):
    workload.assert_names_the_planted_line(dry_run(workload, tmp_path, workload.faulty_source))


@pytest.mark.parametrize("workload", [each for each in WORKLOADS if each.cause], ids=lambda workload: workload.name)
def test_first_advice_works_and_keeps_the_placement(workload, tmp_path):
    result = dry_run(workload, tmp_path, workload.faulty_source, "--patch", "fixes.diff", "--source-root", tmp_path)
    [finding] = result.findings
    first = finding["fixes"][0]
    assert finding["cause"] == workload.cause and bool(first.get("edits")) != bool(workload.advice), result.stderr
    if workload.advice:
        assert re.search(workload.advice, first["text"]), result.stderr
    else:
        assert run("git", "apply", "fixes.diff", cwd=tmp_path).status == 0, result.stderr
        assert_trained_in_silence(dry_run(workload, tmp_path, (tmp_path / f"{workload.name}.py").read_text()))


LOSS_TO_NUMPY = ("loss.item()", "loss.detach().numpy()")
TOKENS_ON_CPU = ("(2, 12), device=device)", "(2, 12))")
# Two more bugs for each program, beside its own.
FURTHER_BUGS = {
    "resnet": [("labels.to(device)", "labels"), LOSS_TO_NUMPY],
    "vit": [("(4,)).cuda()", "(4,))"), LOSS_TO_NUMPY],
    "gpt2_trainer": [
        ("input_ids=input_ids,", "input_ids=input_ids * torch.ones(12, dtype=torch.long),"),
        ("        positions =", "        labels.numpy()\n        positions ="),
    ],
    "bert_trainer": [
        ("outputs.logits,", "outputs.logits + torch.zeros(2),"),
        ("        outputs = model", "        labels.numpy()\n        outputs = model"),
    ],
    "device_map": [("    (loss + 1e-3 *", "    (loss + torch.full((1,), 1e-3) *"), LOSS_TO_NUMPY],
    "accelerate_denoiser": [
        ("noise), noise)", "noise), noise * torch.ones(8))"),
        ("mean().item()", "detach().numpy()"),
    ],
    "lightning_ddp": [("self.mean), labels", "self.mean), labels, torch.ones(2)"), ('"].item()', '"].cuda().numpy()')],
    "fsdp": [("    loss.backward()", "    (loss * torch.ones(1)).backward()"), LOSS_TO_NUMPY],
    "fsdp2": [("model(tokens).logits", "model(tokens).logits + torch.zeros(100)"), LOSS_TO_NUMPY],
    "lstm": [("(5, (3, 7), device=device)", "(5, (3, 7))"), LOSS_TO_NUMPY],
    "mixed_precision": [("32, 32).to(device)", "32, 32)"), LOSS_TO_NUMPY],
    "generate": [
        ("labels=tokens).loss.item()", "labels=tokens).loss.detach().numpy()"),
        ("tokens.max()", "(tokens * torch.ones(1)).max()"),
    ],
    "mixture_of_experts": [TOKENS_ON_CPU, LOSS_TO_NUMPY],
    "neural_ode": [("[[2.0, 0.0]], device=device", "[[2.0, 0.0]]"), LOSS_TO_NUMPY],
}
# Runs that end in a patch, before one is clean. None where some advice has to be applied by hand.
PATCHES_NEEDED = {"fsdp": None}


@pytest.mark.parametrize("workload", [each for each in WORKLOADS if not each.cause], ids=lambda workload: workload.name)
def test_three_bugs_take_one_run_and_one_patch(workload, tmp_path):
    source = workload.source
    for correct, planted in [(workload.correct, workload.planted), *FURTHER_BUGS[workload.name]]:
        assert source.count(correct) == 1, correct
        source = source.replace(correct, planted)
    for patches in range(4):  # noqa: B007
        result = dry_run(workload, tmp_path, source, "--keep-going", "--patch", "fixes.diff", "--source-root", tmp_path)
        assert result.report["command_exit_code"] == 0, result.stderr
        if run("git", "apply", "fixes.diff", cwd=tmp_path).status != 0:
            break
        source = (tmp_path / f"{workload.name}.py").read_text()
    assert (None if result.findings else patches) == PATCHES_NEEDED.get(workload.name, 1), result.stderr


SILENT_BUGS = """
    loss.detach().to("cpu", non_blocking=True).item()
    scaled = loss.detach() * 2
    with torch.cuda.stream(torch.cuda.Stream(scaled.device)):
        scaled.add_(1)
    history = torch.ones(4)
    history.to(loss.device)
    history.mean()
    if "gain" not in globals():
        gain = torch.nn.Parameter(torch.ones(1)).to(loss.device)
    (gain * loss.detach()).backward()
"""
WITH_A_LOOP = [workload for workload in WORKLOADS if "    optimizer.zero_grad()\n" in workload.source]


@pytest.mark.parametrize("workload", WITH_A_LOOP, ids=lambda workload: workload.name)
def test_finds_the_planted_silent_bugs(workload, tmp_path):
    def plant(line):
        return line[0] + textwrap.indent(textwrap.dedent(SILENT_BUGS), line[1])

    result = dry_run(workload, tmp_path, re.sub(r"( +)optimizer.zero_grad\(\)\n", plant, workload.source), "--races")
    expected = ["discarded-move", "stream-race", "unfinished-copy", "untrained-parameter"]
    assert (result.status, sorted(result.rules)) == (0, expected), result.stderr


WAITING = [workload for workload in WITH_A_LOOP if 'device = torch.device("cuda:1")' in workload.source]


@pytest.mark.parametrize("workload", WAITING, ids=lambda workload: workload.name)
def test_finds_the_planted_wait(workload, tmp_path):
    result = dry_run(
        workload,
        tmp_path,
        workload.source.replace('print("loss"', 'torch.cuda.synchronize()\nloss.mul(2)\nprint("loss"'),
    )
    found = ["wrong-device-wait"]
    assert (result.status, result.rules) == (0, found), result.stderr


@pytest.mark.parametrize("workload", WAITING, ids=lambda workload: workload.name)
def test_finds_the_idle_gpu(workload, tmp_path):
    source = re.sub(r"\.to\(device[^)]*\)|, device=device|, fused=True|, pin_memory=True", "", workload.source)
    result = dry_run(workload, tmp_path, source.replace("(init_scale=16)", "(enabled=False)"))
    assert (result.status, result.rules) == (0, ["idle-gpu"]), result.stderr
