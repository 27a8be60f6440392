"""Many processes' logs become one report."""

import json
import random

import pytest
from report.logs import context, finding, mismatch, report, usage, write_log


def test_one_finding_from_64_ranks_appears_once_with_its_ranks(tmp_path):
    for rank in range(64):
        repeats = {"type": "update", "id": 1, "count": 3}
        records = [finding(time=1000 - rank, message=f"on rank {rank}"), repeats, usage((0, rank, 5))]
        write_log(tmp_path / "logs", *records, rank=rank, world=64, host=f"node{rank // 8}")
    result = report(tmp_path, "logs")
    (merged,) = result.findings
    assert (merged["count"], merged["ranks"], merged["message"]) == (192, list(range(64)), "on rank 63")
    assert result.report["checked"] == {"processes": 64, "calls": 640, "launches": 128}
    assert result.stdout.count("devguard: error: foreign-pointer at train.py:7: ") == 1
    assert "Seen 192 times, in ranks 0-63." in result.stdout
    assert "rank 9 on node1" in result.stdout and "and 48 more" in result.stdout
    assert (result.status, result.report["exit_code"], result.stderr) == (66, 66, "")


@pytest.mark.parametrize("seed", range(3))
def test_merge_agrees_with_a_simple_model(tmp_path, seed):
    chance, model = random.Random(seed), {}
    times = iter(chance.sample(range(10**6), 1000))
    for rank in chance.sample(range(20), 20):
        records = []
        for id in range(chance.randrange(8)):
            line, time, count = chance.randrange(1, 12), next(times), chance.randrange(1, 50)
            records += [finding(id, line=line, time=time), {"type": "update", "id": id, "count": count}]
            model.setdefault(line, []).append((time, count, rank))
        write_log(tmp_path / "logs", *records, rank=rank, world=20)
    in_order = sorted(model.items(), key=lambda item: min(item[1]))
    wanted = [(line, sum(s[1] for s in seen), sorted({s[2] for s in seen})) for line, seen in in_order]
    assert [(f["site"]["line"], f["count"], f["ranks"]) for f in report(tmp_path, "logs").findings] == wanted


@pytest.mark.parametrize(
    "severity, fail_on, status",
    [("error", "error", 66), ("error", "never", 0), ("warning", "error", 0), ("warning", "warning", 66)]
    + [("note", "warning", 0)],
)
def test_fail_on(tmp_path, severity, fail_on, status):
    write_log(tmp_path / "logs", finding(severity=severity))
    assert report(tmp_path, "--fail-on", fail_on, "logs").status == status


@pytest.mark.parametrize(
    "records, exited, severity",
    [
        ([mismatch()], True, "note"),
        ([mismatch(), {"type": "update", "id": 1, "severity": "error"}], True, "error"),
        ([mismatch(pending=True)], True, "note"),
        ([mismatch(pending=True)], False, "error"),
        ([mismatch(pending=True), {"type": "update", "id": 1, "pending": False}], False, "note"),
        ([mismatch(key="ours")], True, "error"),
        ([mismatch(key="another")], True, "note"),
    ],
)
def test_when_a_pytorch_note_becomes_an_error(tmp_path, records, exited, severity):
    write_log(tmp_path / "logs", *records, exited=exited)
    write_log(tmp_path / "logs", {"type": "unhandled", "key": "ours"})
    assert [f["severity"] for f in report(tmp_path, "logs").report["findings"]] == [severity]


def test_the_unhandled_error_words_a_site_that_also_had_a_handled_one(tmp_path):
    fatal = [mismatch(id=2, time=200, message="fatal"), {"type": "update", "id": 2, "severity": "error"}]
    write_log(tmp_path / "logs", mismatch(message="handled"), *fatal)
    assert [(f["message"], f["count"]) for f in report(tmp_path, "logs").findings] == [("fatal", 2)]


STRAY_CASES = {
    "idle on rank 0's": ([(0, "a", 50)], [(0, "a", 0), (1, "b", 50)], True),
    "idle on nobody's": ([(0, "a", 50)], [(2, "c", 0), (1, "b", 50)], True),
    "incidental work on rank 0's": ([(0, "a", 50)], [(0, "a", 2), (1, "b", 50)], True),
    "short job with communicators": ([(0, "a", 3, "nccl")], [(0, "a", 2), (1, "b", 3, "nccl")], True),
    "no work anywhere yet": ([(0, "a", 0)], [(0, "a", 0), (1, "b", 0)], True),
    "same ordinal, another GPU": ([(0, "a", 50)], [(0, "c", 2), (1, "b", 50)], False),
    "two GPUs each": ([(0, "a", 50), (2, "c", 2)], [(3, "d", 2), (1, "b", 50)], False),
    "both split over both": ([(0, "a", 50), (1, "b", 30)], [(0, "a", 30), (1, "b", 50)], False),
    "communicator with no launches": ([(0, "a", 50)], [(2, "c", 0, "nccl"), (1, "b", 50)], False),
}


@pytest.mark.parametrize("first, second, stray", STRAY_CASES.values(), ids=STRAY_CASES)
def test_stray_context(tmp_path, first, second, stray):
    for rank, gpus in enumerate((first, second)):
        contexts = [context(gpu[0], gpu[1], line=10 + i) for i, gpu in enumerate(gpus) if len(gpus) > 1]
        write_log(tmp_path / "logs", *contexts, usage(*gpus), rank=rank)
    found = [(f["severity"], f["site"]["line"], f["ranks"]) for f in report(tmp_path, "logs").report["findings"]]
    assert found == ([("warning", 10, [1])] if stray else [])


@pytest.mark.parametrize("ending", [[], [{"type": "exit", "status": 1}]])
@pytest.mark.parametrize("idle_gpu, rules", [("a", ["stray-context"]), ("c", [])])
def test_a_rank_that_was_cut_short_is_blamed_only_for_another_ranks_gpu(tmp_path, ending, idle_gpu, rules):
    write_log(tmp_path / "logs", usage((0, "a", 9)), rank=0)
    records = [context(2, idle_gpu), usage((2, idle_gpu, 0), (1, "b", 9)), *ending]
    write_log(tmp_path / "logs", *records, rank=1, exited=False)
    assert report(tmp_path, "logs").rules == rules


@pytest.mark.parametrize("rank, severity", [(None, "note"), (1, "warning")])
def test_a_stray_context_that_the_shim_reported_too_counts_once(tmp_path, rank, severity):
    records = [context(0, "a"), context(1, "b", line=9), finding(rule="stray-context", severity=severity, time=900)]
    write_log(tmp_path / "logs", *records, usage((0, "a", 0), (1, "b", 9)), rank=rank)
    (merged,) = report(tmp_path, "logs").report["findings"]
    assert (merged["severity"], merged["count"]) == (severity, 1)


@pytest.mark.parametrize("provoked, rules", [("this", []), ("another", ["stray-context"])])
def test_provoking_excuses_the_stray_contexts_of_its_own_run(tmp_path, provoked, rules):
    write_log(tmp_path / "logs", usage((0, "a", 9)), rank=0, run="this")
    write_log(tmp_path / "logs", context(0, "a"), usage((0, "a", 0), (1, "b", 9)), rank=1, run="this")
    start = {"type": "run", "schema": 1, "run": provoked, "command": ["x"], "provoke": "inputs"}
    (tmp_path / "logs/x.run.jsonl").write_text(json.dumps(start) + '\n{"type":"end","exit_code":0}\n')
    assert report(tmp_path, "logs").rules == rules


def test_require_cuda(tmp_path):
    write_log(tmp_path / "idle", usage(calls=0, launches=0))
    write_log(tmp_path / "busy", usage())
    assert "No CUDA call was seen" in report(tmp_path, "idle").stdout
    assert [report(tmp_path, "--require-cuda", name).status for name in ("idle", "busy")] == [66, 0]


@pytest.mark.parametrize("copies, status", [({"copied": False}, 66), ({"copied": True}, 0), ({}, 0)])
def test_require_cuda_needs_work_unless_the_log_is_too_old_to_say(tmp_path, copies, status):
    write_log(tmp_path / "logs", {**usage(launches=0), **copies})
    first = report(tmp_path, "logs")
    for path, saved in (("logs", None), ("-", first.stdout), ("-", json.dumps(first.report))):
        assert report(tmp_path, "--require-cuda", path, stdin=saved).status == status


def dry_run(tmp_path, status, *events):
    write_log(tmp_path / "logs", usage())
    start = {"type": "run", "schema": 1, "command": ["python", "t.py"], "simulated": {"devices": 2, "values": "cpu"}}
    diverted = {"type": "diverted", "path": "/job/last.pt", "change": "changed"}
    records = [start, diverted, {"type": "end", "exit_code": status}]
    records += [{"type": "simulator", "schema": 1, "event": event, "name": name} for event, name in events]
    (tmp_path / "logs/run.jsonl").write_text("\n".join(map(json.dumps, records)))
    return report(tmp_path, "logs")


def test_a_dry_run_says_how_far_it_got(tmp_path):
    result = dry_run(tmp_path, 0, ("reached", "backward"), ("uncomputed", "fused_add"))
    assert "reached backward, but no optimizer step" in result.stdout
    assert "Left uncomputed: fused_add" in result.stdout and "last.pt (changed)" in result.stdout
    assert result.report["simulated"] == {"devices": 2, "values": "cpu"} and not result.report["inconclusive"]
    assert result.report["dry_run"]["diverted"] == [{"path": "/job/last.pt", "change": "changed"}]


def test_a_dry_run_that_could_not_compute_values_does_not_claim_them(tmp_path):
    assert dry_run(tmp_path, 0, ("values-off", "1.10.2")).report["simulated"]["values"] == "none"


@pytest.mark.parametrize(
    "status, event, inconclusive, blamed",
    [(0, "read-uncomputed", True, False), (1, "read-uncomputed", True, True), (1, "unmodelled", False, True)]
    + [(1, "uncomputed", False, False)],
)
def test_a_dry_run_owns_up(tmp_path, status, event, inconclusive, blamed):
    result = dry_run(tmp_path, status, (event, "thing"))
    assert "thing" in result.stdout
    assert result.report["inconclusive"] == ("inconclusive" in result.stdout) == inconclusive
    assert result.report["dry_run"]["failure_may_be_simulators"] == ("simulator's doing" in result.stdout) == blamed


def test_an_error_after_too_many_distinct_notes_still_fails_the_run(tmp_path):
    notes = [{"type": "finding", "rule": "stray-context", "severity": "note", "message": str(n)} for n in range(10005)]
    write_log(tmp_path / "logs", *notes, finding())
    result = report(tmp_path, "logs")
    assert result.rules == ["foreign-pointer"] and "5 records went unlisted" in result.stdout
