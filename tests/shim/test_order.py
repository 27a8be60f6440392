"""The rules about order give the same verdicts whether work ends at once or as late as CUDA allows."""

import json
import shutil

import pytest
from case_files import assert_as_expected, cases_in, command_of, settings_of
from harness import LATE, PROGRAMS, PROMPT, SHIM, simulate
from pytorch.forked import run_forked
from shim.test_harmless import preloaded

PROGRAM_COUNT = 100
CASES = cases_in("order")
in_both_modes = pytest.mark.parametrize("mode", [PROMPT, LATE], ids=["prompt", "late"])


def rules_by_process(folder):
    rules = {}
    for log in (folder / "logs").glob("*[0-9].jsonl"):
        records = [json.loads(line) for line in log.read_text().splitlines()]
        (process,) = [record for record in records if record["type"] == "process"]
        rules[process["pid"]] = {record["rule"] for record in records if record["type"] == "finding"}
    return rules


@in_both_modes
@pytest.mark.parametrize(
    ("variant", "races", "rule"),
    [("ordered", None, None), ("ordered", 1, None), ("race", 1, "stream-race"), ("refill", None, "unfinished-copy")],
)
def test_random_programs_are_reported_if_and_only_if_a_wait_is_missing(variant, races, rule, mode, tmp_path):
    command = PROGRAMS / "random_order", 1, PROGRAM_COUNT, variant
    # The copy of the shim has no symbolizer, which saves time.
    result = preloaded(tmp_path, *command, shim=shutil.copy(SHIM, tmp_path), DEVGUARD_RACES=races, **mode)
    assert result.status == 0, result.stderr
    rules = rules_by_process(tmp_path)
    by_seed = {seed: rules[int(child)] for seed, child in enumerate(result.stdout.split(), 1)}
    assert by_seed == dict.fromkeys(range(1, PROGRAM_COUNT + 1), {rule} - {None})


@pytest.mark.parametrize("path", [path for path in CASES if path.suffix == ".cu"], ids=lambda path: path.stem)
@pytest.mark.foreign_host
def test_native_case(path, tmp_path):
    command, (options, env) = command_of(path, tmp_path), settings_of(path)
    for mode in (PROMPT, LATE):
        assert_as_expected(path, simulate(tmp_path, *command, options=options, env={**env, **mode}))


def run_in_pytorch(folder, program, options, late):
    settings = {"shim_options": tuple(options), "late": late, "env": {"FULL_TEARDOWN": 1}}
    return run_forked(folder, program, values="cpu", **settings)


@pytest.mark.parametrize("late", [False, True], ids=["prompt", "late"])
@pytest.mark.parametrize("path", [path for path in CASES if path.suffix == ".py"], ids=lambda path: path.stem)
@pytest.mark.foreign_host
def test_pytorch_case(path, late, tmp_path):
    assert_as_expected(path, run_in_pytorch(tmp_path, path, settings_of(path)[0], late))


START = """
import torch
import torch.distributed as dist
x = torch.ones(8, device="cuda")

def let_the_pinned_allocator_poll():
    torch.ones(512).pin_memory().cuda(non_blocking=True)
    for _ in range(8):
        torch.empty(512, pin_memory=True)

def collective_that_pytorch_knows_to_be_finished():
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    work = dist.all_reduce(x, async_op=True)
    # Each later one makes the process group poll, as its watchdog does.
    for other in [torch.ones(8, device="cuda") for _ in range(12)]:
        dist.all_reduce(other, async_op=True)
    return work
"""
# By name: the rule, the lines before the wait, the ways to wait, and the lines after it.
POLLED = {
    "download": (
        "unfinished-copy",
        "y = x.to('cpu', non_blocking=True); let_the_pinned_allocator_poll()",
        [
            "while not torch.cuda.current_stream().query(): pass",
            "event = torch.Event('cuda'); event.record()\nwhile not event.query(): pass",
            # The allocator gives the same memory to a new tensor.
            "place = y.data_ptr(); del y; let_the_pinned_allocator_poll()\n"
            "y = torch.ones(8).pin_memory(); assert y.data_ptr() == place",
        ],
        "y.mean()",
    ),
    "collective": (
        "stream-race",
        "work = collective_that_pytorch_knows_to_be_finished()",
        ["work.wait()", "while not work.is_completed(): pass", "work.get_future().wait()", "work.synchronize()"],
        "x * 2; dist.destroy_process_group()",
    ),
    "reuse": (
        "stream-race",
        "side = torch.cuda.Stream(); other = x * 2; side.wait_stream(torch.cuda.current_stream())\n"
        "with torch.cuda.stream(side): y = x.mul_(2) + other\n"
        "place = other.data_ptr(); other.record_stream(side); del other\n"
        "kept = [torch.empty(8, device='cuda') for _ in range(8)]\n"
        "(reused,) = [each for each in kept if each.data_ptr() == place]",
        ["x = reused"],
        "x.zero_()",
    ),
}


@pytest.mark.parametrize("late", [False, True], ids=["prompt", "late"])
@pytest.mark.parametrize("name", POLLED)
@pytest.mark.foreign_host
def test_pytorchs_own_queries_are_not_the_programs_waits(name, late, tmp_path):
    rule, before, waits, after = POLLED[name]
    program = tmp_path / "job.py"
    for wait in ["", *waits]:
        program.write_text("\n".join([START, before, wait, after, ""]))
        result = run_in_pytorch(tmp_path, program, ["--races"] if rule == "stream-race" else [], late)
        assert (result.status, result.rules) == (0, [] if wait else [rule]), wait + result.stderr
