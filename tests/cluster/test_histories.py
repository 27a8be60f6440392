"""The verdict on recorded collectives, for endings and sizes that a test cannot bring about on demand."""

import json

import pytest
from harness import DEVGUARD, run
from report.logs import frame

END = 1000


def call(number, name="ncclAllReduce", member=1, count=4, place=0, **more):
    fields = {"number": number, "count": count, "datatype": 7, "op": 0, "stream": member, "place": place}
    return {"call": name, "member": member, **fields, **more}


def write_rank(folder, rank, calls, status=None, ended=END, size=2, resumed=False, groups=1, **flags):
    """A rank without a status was killed while its calls were pausing."""
    folder.mkdir(exist_ok=True)
    identity = {"schema": 1, "host": "h", "pid": 10 + rank}
    log = [{"type": "process", **identity, "time": 1, "rank": rank, "world_size": size}, {"type": "usage", "calls": 9}]
    log += [] if status is None else [{"type": "exit", "time": ended, "status": status}]
    members = []
    for index in range(1, groups + 1):
        made = 1 + max([each["number"] for each in calls if each["member"] == index], default=0)
        members.append({"member": index, "id": f"c{index}", "rank": rank, "size": size, "made": made, **flags})
    state = {"paused": True} if status is None else {"final": True}
    calls = [{**each, "group": group} for group, each in enumerate(calls, 1)]
    places = [
        {"label": str(n), "site": frame("/job/<b>.py", 7 + n), "stack": [frame("/job/<b>.py", 7 + n)]} for n in (0, 1)
    ]
    history = [
        {"type": "collectives", **identity, "start": 1, "time": 500, **state, "members": members, "calls": calls},
        {"type": "places", "related": places},
        *([{"type": "resumed"}] if resumed else []),
    ]
    for suffix, records in ((".jsonl", log), (".collectives.jsonl", history)):
        (folder / f"h-{10 + rank}-1{suffix}").write_text("".join(json.dumps(record) + "\n" for record in records))


def read(folder, *more):
    result = run(DEVGUARD, "report", "--json", "-", folder, *more)
    result.report = json.loads(result.stdout)
    return result


ONE, TWO = [call(1)], [call(1), call(2)]
CUT = {"type": "simulator", "schema": 1, "event": "cut", "name": "What comes after train.py:9 never ran."}
RUN = {"type": "run", "schema": 1, "command": ["job"]}


@pytest.mark.parametrize(
    "waiter, leaver, others, is_reported",
    [
        ({}, {"status": 0}, [], True),
        ({}, {"left": True, "blocked": True}, [], True),
        ({}, {"status": 1}, [], False),
        ({}, {}, [], False),
        ({}, {"status": 0, "lost": True}, [], False),
        ({"abandoned": True}, {"status": 0}, [], False),
        ({"status": 1, "ended": END - 1}, {"status": 0}, [], False),
        ({"status": 1, "ended": END + 1}, {"status": 0}, [], True),
        ({}, {"status": 0}, [CUT], False),
        ({}, {"status": 0}, [RUN, {"type": "end", "exit_code": 143, "stop_time": END - 1}], False),
        ({}, {"status": 0}, [RUN, {"type": "end", "exit_code": 143, "stop_time": END + 1}], True),
    ],
)
def test_rank_is_blamed_only_if_it_ended_of_its_own_accord(waiter, leaver, others, is_reported, tmp_path):
    write_rank(tmp_path, 0, TWO, **waiter)
    write_rank(tmp_path, 1, ONE, **leaver)
    (tmp_path / "more.jsonl").write_text("".join(json.dumps(record) + "\n" for record in others))
    assert read(tmp_path).rules == ["collective-mismatch"] * is_reported


@pytest.mark.parametrize(
    "second, is_reported",
    [({"blocked": True}, True), ({}, False), ({"blocked": True, "resumed": True}, False), ({"status": 1}, False)],
)
def test_deadlock_needs_each_rank_to_be_stuck(second, is_reported, tmp_path):
    write_rank(tmp_path, 0, [call(1, member=1)], groups=2, blocked=True)
    write_rank(tmp_path, 1, [call(1, member=2)], groups=2, **second)
    assert read(tmp_path).rules == ["collective-deadlock"] * is_reported


def test_logs_of_one_node_blame_nobody_on_another(tmp_path):
    write_rank(tmp_path, 0, TWO, size=3, blocked=True)
    write_rank(tmp_path, 1, TWO, size=3, blocked=True)
    assert read(tmp_path).rules == []


def test_skipped_call_among_its_likes_is_traced_by_the_lines(tmp_path):
    write_rank(tmp_path, 0, [call(1), call(2, place=1), call(3), call(4, place=1)])
    write_rank(tmp_path, 1, [call(1), call(2), call(3, place=1)], status=0)
    [finding] = read(tmp_path).findings
    assert "From collective 2 on, the ranks' calls came from different lines" in " ".join(finding["details"])


def test_odd_rank_among_many_is_named_and_shown(tmp_path):
    logs, size = tmp_path / "logs", 1024
    for rank in range(size):
        write_rank(logs, rank, [call(n, count=5 if (rank, n) == (700, 18) else 4) for n in range(1, 21)], size=size)
    result = read(logs, "--html", tmp_path / "page.html")
    [finding] = result.findings
    assert finding["message"].startswith("rank 700 calls ncclAllReduce (5 float32, sum) where ranks 0-699, 701-1023")
    [table] = result.report["collectives"]
    assert (table["first_difference"], len(table["columns"])) == (18, 2)
    page = (tmp_path / "page.html").read_text()
    assert "first difference" in page and "&lt;b&gt;.py:7" in page and "<b>.py" not in page

    (tmp_path / "report.json").write_text(result.stdout)
    assert read(tmp_path / "report.json").report["collectives"] == [table]


@pytest.mark.parametrize(
    "end, heading",
    [
        ({"exit_code": 124, "timed_out": True}, "the job ran out of time"),
        ({"exit_code": 137}, "the job was killed"),
        ({"exit_code": 0}, "no findings"),
    ],
)
def test_page_of_a_job_that_may_have_hung_elsewhere_does_not_look_clean(end, heading, tmp_path):
    for rank in (0, 1):
        write_rank(tmp_path / "logs", rank, ONE, status=0)
    (tmp_path / "logs/run.jsonl").write_text(f"{json.dumps(RUN)}\n{json.dumps({'type': 'end', **end})}\n")
    read(tmp_path / "logs", "--html", tmp_path / "page.html")
    assert f"<h1>devguard: {heading}</h1>" in (tmp_path / "page.html").read_text()


def test_suppression_applies(tmp_path):
    write_rank(tmp_path / "logs", 0, [call(1)])
    write_rank(tmp_path / "logs", 1, [call(1, count=5)])
    (tmp_path / "known").write_text(read(tmp_path / "logs").findings[0]["suppression"])
    result = read(tmp_path / "logs", "--suppressions", tmp_path / "known")
    assert (result.findings, len(result.report["suppressed"])) == ([], 1)


@pytest.mark.parametrize("value", [-1, 2**62, "x", None])
def test_nonsense_in_any_field_is_survived(value, tmp_path):
    for key in ("number", "member", "count", "datatype", "op", "root", "peer", "place", "after", "stream"):
        for name in ("ncclSend", "ncclReduce"):
            write_rank(tmp_path, 0, [call(1, name), call(2, name)], blocked=True)
            write_rank(tmp_path, 1, [call(1, name), call(2, name)], blocked=True)
            path = tmp_path / "h-10-1.collectives.jsonl"
            history = json.loads(path.read_text().splitlines()[0])
            history["calls"][0][key] = value
            path.write_text(json.dumps(history) + "\n")
            result = read(tmp_path)
            # Both ranks were killed, which is 2 unless a finding explains it.
            assert result.status == (66 if result.findings else 2) and "gaps" not in result.report
