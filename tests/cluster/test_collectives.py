"""Ranks that disagree or wait for each other, in a native NCCL program."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import DEVGUARD, PROGRAMS, SHIM, run, simulate

RANKS = PROGRAMS / "cluster_ranks"
SOURCE = Path(__file__).with_name("ranks.cpp").read_text().splitlines()
MISMATCH, DEADLOCK = "collective-mismatch", "collective-deadlock"
# With no patience, each call returns before its operation has ended, as on a GPU.
AT_ONCE = {"DEVGUARD_SIM_PATIENCE_MS": 0}

# The rule, a part of the message, and a part of the line.
MISUSES = {
    "count": (MISMATCH, "rank 1 calls ncclAllReduce (5 float32, sum) where ranks 0, 2 call", '"count"'),
    "type": (MISMATCH, "rank 1 calls ncclAllGather (4 int32)", '"type"'),
    "reduction": (MISMATCH, "(4 float32, max)", '"reduction"'),
    "root": (MISMATCH, "rank 1 calls ncclBroadcast (4 float32, root 1)", '"root"'),
    "extra": (MISMATCH, "rank 1 calls ncclAllGather (4 float32) where ranks 0, 2 call ncclAllReduce", '"extra"'),
    "skipped": (MISMATCH, "but rank 1 ends without making that call", "// sum"),
    "root_alone": (MISMATCH, "but ranks 1-2 end without", '"root_alone"'),
    "unused_split": (MISMATCH, "but rank 1 ends without", "// sum"),
    "message_size": (MISMATCH, "rank 1 calls ncclRecv (8 float32, from rank 0)", '"message_size"'),
    "never_sent": (MISMATCH, "but rank 1 ends without sending it", '"never_sent"'),
    "never_joins": (MISMATCH, "but rank 1 ends without joining it", "// join"),
    "groups_on_one_stream": (DEADLOCK, "wait for each other", "// sum"),
    "groups_behind_an_event": (DEADLOCK, "wait for each other", "// sum"),
    "groups_behind_a_wait": (DEADLOCK, "wait for each other", "// sum"),
    "sends_first": (DEADLOCK, "ranks 0-2 wait for each other: rank 0 in ncclSend", "// pass_round"),
}
CORRECT = ["groups_side_by_side", "small_sends_first", "floats_as_bytes", "refused_call", "window"]


def rehearse(folder, *words, options=(), env=None):
    return simulate(folder, RANKS, *words, devices=3, options=options, env=env)


@pytest.fixture(scope="module")
def misuses(tmp_path_factory):
    """They spend their time waiting, so they run side by side."""
    with ThreadPoolExecutor(5) as pool:
        yield {name: pool.submit(rehearse, tmp_path_factory.mktemp(name), name, "wrong") for name in MISUSES}


@pytest.mark.parametrize("name", MISUSES)
def test_misuse_is_reported_without_a_time_limit(name, misuses):
    rule, words, line = MISUSES[name]
    result = misuses[name].result()
    assert result.status != 0 and result.rules == [rule], result.stderr
    [finding] = result.findings
    assert words in finding["message"]
    assert line in SOURCE[finding["site"]["line"] - 1]
    assert finding["hint"] and finding["related"] and "no findings" not in result.stderr


@pytest.mark.parametrize("name", [*MISUSES, *CORRECT])
def test_correct_job_is_silent(name, tmp_path):
    for env in ({}, AT_ONCE):
        result = rehearse(tmp_path, name, env=env)
        assert (result.status, result.findings) == (0, []), result.stderr


@pytest.mark.parametrize("name", ["fails", "is_killed"])
def test_rank_that_crashed_is_not_blamed_for_what_it_left_undone(name, tmp_path):
    result = rehearse(tmp_path, name)
    assert (result.status, result.findings) == (1, []), result.stderr


def kill_once_blocked(folder, count, last_call, *words):
    """Gives the report on a job under bare LD_PRELOAD that got SIGKILL, without the logs that tell of the simulator."""
    logs = folder / "logs"
    script = f"""LD_PRELOAD=$0 DEVGUARD_LOG_DIR=logs DEVGUARD_RUN_ID= "$@" &
        now() {{ grep -ls "$1" logs/*.collectives.jsonl | xargs -r grep -L resumed | wc -l; }}
        until [ $(now '"blocked":true.*{last_call}') = {count} ] && [ $(now '"paused"') = 3 ]; do sleep 0.1; done
        kill -KILL $!"""
    options = ["--simulate", 3, "--no-shim", "--allow-writes", logs]
    run(DEVGUARD, *options, "sh", "-c", script, SHIM, RANKS, *words, cwd=folder, env=AT_ONCE)
    result = run(DEVGUARD, "report", "--json", folder / "report.json", "--html", folder / "page.html", logs)
    result.report = json.loads((folder / "report.json").read_text())
    assert "simulated" not in result.report
    return result


@pytest.mark.parametrize(
    "name, last_call", [("groups_behind_a_wait", '"member":[23],"number":1'), ("sends_first", "ncclRecv")]
)
def test_ranks_that_were_killed_have_left_their_last_collectives(name, last_call, tmp_path):
    result = kill_once_blocked(tmp_path, 3, last_call, name, "wrong")
    assert (result.status, result.rules) == (66, [DEADLOCK]), result.stdout


def test_waiting_for_a_busy_rank_is_told_but_is_no_finding(tmp_path):
    result = kill_once_blocked(tmp_path, 2, '"number":2', "is_busy")
    assert result.findings == []
    [wait] = result.report["waits"]
    assert wait.startswith("Ranks 0, 2 were waiting in ncclAllReduce") and wait.endswith("for rank 1.")
    assert "no findings" not in result.stdout + (tmp_path / "page.html").read_text()
