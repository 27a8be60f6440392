"""PyTorch on simulated nodes. slow_jobs.py has more."""

from pathlib import Path

from harness import PYTHON, simulate

PROGRAMS = Path(__file__).parent / "programs"
GIB = 1 << 30


def test_uneven_batches_on_two_nodes_are_found_at_the_backward_pass(tmp_path):
    script = PROGRAMS / "faults.py"
    command = ["sh", "-c", 'RANK=$SLURM_PROCID WORLD_SIZE=2 LOCAL_RANK=0 exec "$@"', "sh", PYTHON, script]
    result = simulate(tmp_path, *command, "uneven_batches", "wrong", devices=1, values="cpu", options=["--nodes", 2])
    assert result.rules == ["collective-mismatch"], result.stderr
    [finding] = result.findings
    assert finding["site"]["source"].endswith("# uneven_batches") and "same number of batches" in finding["hint"]


def test_one_rank_of_64_holds_its_shards(tmp_path):
    options = ["--nodes", 8, "--only-rank", 9, "--html", "page.html", "--timeout", 300]
    result = simulate(tmp_path, PYTHON, PROGRAMS / "sharded.py", 8, 16384, "fsdp", devices=8, options=options)
    assert (result.status, result.findings) == (0, []), result.stderr
    [memory] = result.report["memory"]
    assert memory["parts"] == {"weights": GIB // 8, "gradients": GIB // 8, "optimizer": GIB // 4}
    assert memory["peak_bytes"] <= memory["reserved_bytes"] < memory["capacity_bytes"] == 80 * GIB
    assert "It fits: rank 9 reserves" in result.stderr
    assert 'title="256.0 MiB optimizer state"' in (tmp_path / "page.html").read_text()
