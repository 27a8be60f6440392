"""--nodes, --tasks-per-node and --only-rank, without PyTorch."""

import os

import pytest
from harness import DEVGUARD, PROGRAMS, PYTHON, run, simulate

RANKS = PROGRAMS / "cluster_ranks"
MECHANISMS = [{"DEVGUARD_PROTECTION": None}, {"DEVGUARD_PROTECTION": "trace"}]
TWO_BY_TWO = ["--nodes", 2, "--tasks-per-node", 2]


def test_each_task_has_its_place_and_its_nodes_name(tmp_path):
    code = (
        "import os, socket; names = 'PROCID LOCALID NODEID NTASKS NNODES JOB_NODELIST'.split();"
        "words = [socket.gethostname(), os.uname().nodename, socket.gethostbyname('node1')];"
        "words.append(os.environ.get('RANK', '-'));"
        "os.write(1, (' '.join(words + [os.environ['SLURM_' + name] for name in names]) + '\\n').encode())"
    )
    result = simulate(tmp_path, PYTHON, "-c", code, options=TWO_BY_TWO)
    expected = [f"node{n} node{n} 127.0.0.1 - {2 * n + t} {t} {n} 4 2 node[0-1]" for n in (0, 1) for t in (0, 1)]
    assert sorted(result.stdout.splitlines()) == expected, result.stderr


@pytest.mark.parametrize("env", MECHANISMS)
def test_nodes_have_their_own_gpus_and_share_a_protected_folder(env, tmp_path):
    result = simulate(tmp_path, RANKS, "count", options=TWO_BY_TWO, env=env)
    assert (result.status, result.findings) == (0, []), result.stderr
    processes = result.report["processes"]
    assert [process["host"] for process in processes] == ["node0", "node0", "node1", "node1"]
    assert len({process["gpus"][0]["uuid"] for process in processes}) == 4
    assert [row["path"] for row in result.report["dry_run"]["diverted"]] == [str(tmp_path / "id")]
    assert not (tmp_path / "id").exists()


def test_global_rank_as_device_is_explained_in_slurms_terms(tmp_path):
    result = simulate(tmp_path, RANKS, "count", "wrong", options=TWO_BY_TWO)
    [hint] = [finding["hint"] for finding in result.findings if finding["rule"] == "invalid-device"]
    assert "Use SLURM_LOCALID" in hint


@pytest.mark.parametrize("env", MECHANISMS)
def test_temporary_folder_is_the_nodes_own(env, tmp_path):
    script = """if [ $SLURM_PROCID = 0 ]; then echo a > moved; mv moved "$TMPDIR/note"; touch written; fi
        until [ -e written ]; do sleep 0.05; done
        [ -e "$TMPDIR/note" ] && echo $SLURM_PROCID; true"""
    result = simulate(tmp_path, "sh", "-c", script, options=TWO_BY_TWO, env=env)
    assert (result.status, sorted(result.stdout.split())) == (0, ["0", "1"]), result.stderr


def test_failed_node_ends_the_others_and_gives_its_status(tmp_path):
    script = "[ $SLURM_NODEID = 1 ] && exit 7; sleep 1000 & echo $!; wait"
    result = simulate(tmp_path, "sh", "-c", script, options=["--nodes", 2])
    assert result.status == 7 and "a task failed on node1" in result.stderr
    assert not any(os.path.exists(f"/proc/{pid}") for pid in result.stdout.split())


def test_missing_command_is_said_once(tmp_path):
    result = simulate(tmp_path, "no-such-program", options=TWO_BY_TWO)
    assert (result.status, result.stderr.count("command not found")) == (127, 1)


def test_one_rank_reduces_with_imagined_copies_of_itself(tmp_path):
    result = simulate(tmp_path, RANKS, "sends_first", devices=8, options=["--nodes", 128, "--only-rank", 1021])
    assert (result.status, result.findings) == (0, []), result.stderr
    [process] = result.report["processes"]
    assert [process[key] for key in ("host", "rank", "local_rank", "world_size")] == ["node127", 1021, 5, 1024]
    assert result.report["dry_run"]["fit"] == {"verdict": "fits", "depends_on_missing_values": True}


def test_verdict_leaves_room_for_what_is_not_simulated(tmp_path):
    for size, verdict in (("64M", "fits"), ("17M", "tight")):
        result = simulate(tmp_path, RANKS, "count", devices=3, options=["--gpu-memory", size])
        assert result.report["dry_run"]["fit"]["verdict"] == verdict, result.stderr


@pytest.mark.parametrize(
    "words, complaint",
    [
        ("--nodes 2 true", "add --simulate N"),
        ("--simulate 2 --nodes 0 true", "a number from 1 to 4096"),
        ("--simulate 2 --tasks-per-node 2 true", "add --nodes N"),
        ("--simulate 2 --only-rank 0 true", "add --nodes N"),
        ("--simulate 2 --nodes 2 --only-rank 4 true", "a rank from 0 to 3"),
        ("--simulate 2 --nodes 2 --only-rank=-1 true", "a rank, from 0 up"),
        ("--simulate 2 --nodes 2 --only-rank 0 --tasks-per-node 2 true", "--tasks-per-node cannot be given"),
        ("--simulate 2 --nodes 2 --only-rank 0 --values cpu true", "--values cpu cannot be given"),
        ("--simulate 2 --nodes 2 --only-rank 0 torchrun train.py", "without torchrun"),
        ("--simulate 2 --nodes 2 srun true", "takes the place of srun"),
        ("--simulate 2 --nodes 300 true", "at most 256 tasks"),
    ],
)
def test_wrong_call(words, complaint, tmp_path):
    result = run(DEVGUARD, *words.split(), cwd=tmp_path)
    assert result.status == 2 and complaint in result.stderr, result.stderr
