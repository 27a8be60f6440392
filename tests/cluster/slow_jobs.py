"""Real launchers and libraries on simulated nodes. `scripts/test-slow cluster` runs this."""

import json
from pathlib import Path

import pytest
from harness import PYTHON, free_port, simulate

PROGRAMS = Path(__file__).parent / "programs"
TORCHRUN = [PYTHON, "-m", "torch.distributed.run"]
MISMATCH, DEADLOCK = "collective-mismatch", "collective-deadlock"
MISUSES = {
    "uneven_batches": (MISMATCH, "same number of batches"),
    "save_on_rank_0": (MISMATCH, "sharded model"),
    "first_collective_alone": (MISMATCH, "or none"),
    "unused_groups_in_opposite_orders": (DEADLOCK, "same order"),
    "awaited_groups_in_opposite_orders": (DEADLOCK, "same order"),
    "receive_posted_early": (DEADLOCK, "same side"),
}


def on_two_nodes(folder, *command, devices=1, options=(), env=None):
    options = ["--nodes", 2, "--timeout", 600, *options]
    return simulate(folder, *command, devices=devices, values="cpu", options=options, env=env)


def fault(folder, *words):
    return on_two_nodes(folder, *TORCHRUN, PROGRAMS / "faults.py", *words)


def assert_silent(result):
    assert (result.status, result.findings) == (0, []), result.stderr
    assert not result.report["dry_run"].get("unmodelled")


@pytest.mark.parametrize("name", MISUSES)
def test_misuse(name, tmp_path):
    rule, advice = MISUSES[name]
    result = fault(tmp_path, name, "wrong")
    assert result.rules == [rule], result.stderr
    [finding] = result.findings
    assert finding["site"]["source"].endswith(f"# {name}") and advice in finding["hint"], result.stderr


@pytest.mark.parametrize("name", MISUSES)
def test_twin(name, tmp_path):
    assert_silent(fault(tmp_path, name))


def test_exception_in_one_rank_is_no_mismatch(tmp_path):
    result = fault(tmp_path, "exception")
    assert (result.status, result.findings) == (1, []), result.stderr


def test_groups_timeout_fires_and_the_summary_says_who_was_late(tmp_path):
    result = fault(tmp_path, "late_rank")
    assert result.status != 0 and result.findings == [] and "timeout" in result.stderr
    assert [wait.endswith("for rank 0.") for wait in result.report["waits"]] == [True], result.stderr


def test_file_on_another_node_is_explained(tmp_path):
    notices = fault(tmp_path, "temporary_file").report["notices"]
    assert any("is missing on node1, because it lies in node0's temporary folder" in text for text in notices)


def test_pipeline_schedules(tmp_path):
    result = on_two_nodes(tmp_path, *TORCHRUN, "--nproc-per-node", 2, PROGRAMS / "pipeline.py", devices=2)
    assert_silent(result)
    assert result.stdout.count("finished") == 4


@pytest.mark.parametrize("library", ["accelerate", "lightning", "deepspeed", "torchrun"])
def test_launcher(library, tmp_path):
    (tmp_path / "hosts").write_text("node0 slots=2\nnode1 slots=2\n")
    launcher = {
        "accelerate": "-m accelerate.commands.launch --multi_gpu --num_machines 2 --num_processes 4 --machine_rank "
        "$SLURM_NODEID --main_process_ip $MASTER_ADDR --main_process_port $MASTER_PORT",
        "lightning": "",
        "deepspeed": "-m deepspeed.launcher.runner --no_ssh --hostfile hosts --node_rank $SLURM_NODEID "
        "--master_addr $MASTER_ADDR --master_port $MASTER_PORT",
        "torchrun": "-m torch.distributed.run --nnodes 2 --nproc-per-node 2 --rdzv-backend c10d "
        f"--rdzv-endpoint node0:{free_port()}",
    }[library]
    words = [PYTHON, PROGRAMS / "launched.py", "accelerate" if library == "torchrun" else library]
    options = ["--tasks-per-node", 2] if library == "lightning" else []
    result = on_two_nodes(tmp_path, "sh", "-c", f'exec "$0" {launcher} "$@"', *words, devices=2, options=options)
    assert_silent(result)
    assert [result.stdout.count(f"finished as one of 4 on node{node}") for node in (0, 1)] == [2, 2]


def write_titans_assets(folder):
    """Its recipe expects a tokenizer and a text here."""
    words = [f"w{number}" for number in range(100)]
    vocabulary = {word: number for number, word in enumerate(["<s>", "</s>", *words])}
    model = {"type": "WordLevel", "vocab": vocabulary, "unk_token": "w0"}
    files = {
        "tokenizer/tokenizer.json": [{"version": "1.0", "model": model, "pre_tokenizer": {"type": "Whitespace"}}],
        "tokenizer/tokenizer_config.json": [{"bos_token": "<s>", "eos_token": "</s>"}],
        "c4_test/data.json": [{"text": " ".join(words[number % 7 :] * 4)} for number in range(200)],
    }
    for name, records in files.items():
        path = folder / "tests/assets" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(map(json.dumps, records)))


def test_torchtitans_debug_model(tmp_path):
    write_titans_assets(tmp_path)
    command = [*TORCHRUN, "-m", "torchtitan.train", "--module", "titan_recipe", "--config", "short"]
    result = on_two_nodes(tmp_path, *command, env={"PYTHONPATH": PROGRAMS, "HF_HUB_OFFLINE": 1})
    assert_silent(result)
    assert "Training completed" in result.stdout + result.stderr


@pytest.mark.parametrize("rank, memory, verdict", [(0, "80G", "fits"), (5, "80G", "fits"), (0, "1G", "does-not-fit")])
def test_one_rank_of_ddp_with_a_gloo_group(rank, memory, verdict, tmp_path):
    options = ["--nodes", 64, "--only-rank", rank, "--gpu-memory", memory, "--timeout", 600]
    result = simulate(tmp_path, PYTHON, PROGRAMS / "sharded.py", 4, 4096, "ddp", devices=4, options=options)
    assert result.findings == [] and result.report["dry_run"].get("fit", {}).get("verdict") == verdict, result.stderr


@pytest.mark.parametrize("allocator", ["backend:native", "expandable_segments:True"])
def test_reserved_memory_is_pytorchs_and_a_compiled_step_is_left_alone(allocator, tmp_path):
    result = simulate(tmp_path, PYTHON, PROGRAMS / "compiled_step.py", env={"PYTORCH_CUDA_ALLOC_CONF": allocator})
    [memory] = result.report["memory"]
    reserved, *traced = result.stdout.split()
    assert memory["reserved_bytes"] == int(reserved) and set(traced) <= {"after_step"}
    mebibytes = {name: size >> 20 for name, size in memory["parts"].items()}
    assert mebibytes == {"weights": 128, "gradients": 128, "optimizer": 256}
