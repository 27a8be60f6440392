"""The tests of a finding, as they come out of the logs."""

import json

from report.logs import finding, mismatch, report, write_log


def repeat(test, time, id=1):
    return {"type": "repeat", "id": id, "test": test, "time": time}


def escalation(test=None, id=1):
    return {"type": "update", "id": id, "severity": "error", **({"test": test} if test else {})}


def accept(folder, *pairs, **more):
    records = [{"type": "accepted", "schema": 1, "test": test, "rules": [rule], **more} for test, rule in pairs]
    (folder / "a.tests.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


def test_one_finding_lists_100000_tests_in_the_order_that_they_ran(tmp_path):
    names = [f"test_it[{number}]" for number in range(100_000, 0, -1)]
    for worker in (1, 0):
        first, *later = range(worker, len(names), 2)
        repeats = (repeat(names[at], at) for at in later)
        write_log(tmp_path / "logs", finding(test=names[first], time=first), *repeats, finding(2, line=9, time=10**6))
    result = report(tmp_path, "logs")
    assert [each.get("tests") for each in result.findings] == [names, None]
    assert f"in 100,000 tests, first in {names[0]}." in result.stdout
    assert report(tmp_path, "-", stdin=json.dumps(result.report)).findings[0]["tests"] == names


def test_a_test_that_caught_the_error_is_not_listed(tmp_path):
    unhandled = {"type": "unhandled", "key": "k", "test": "died", "time": 400}
    records = [mismatch(test="caught", key="k"), repeat("repaired", 200), escalation("repaired"), repeat("died", 300)]
    write_log(tmp_path / "logs", *records, unhandled, repeat("caught too", 500), escalation())
    (found,) = report(tmp_path, "logs").findings
    assert (found["test"], found["tests"]) == ("repaired", ["repaired", "died"])


def test_a_finding_passes_only_if_every_test_accepts_it(tmp_path):
    write_log(tmp_path / "logs", finding(test="a"), repeat("b", 200))
    accept(tmp_path / "logs", ("a", "foreign-pointer"), ("b", "host-pointer"))
    assert report(tmp_path, "logs").status == 66
    accept(tmp_path / "logs", ("a", "foreign-pointer"), ("b", "*"))
    result = report(tmp_path, "logs")
    assert result.status == 0 and result.report["suppressed"][0]["suppressed"] == "devguard_expect"
    write_log(tmp_path / "logs", finding())
    assert report(tmp_path, "logs").status == 66


def test_suppressed_findings_leave_room_for_the_others(tmp_path):
    known = (finding(line, line=line, suppressed="rule:*") for line in range(1, 10_010))
    write_log(tmp_path / "logs", *known, finding(20_000, line=20_000), finding(20_001, line=20_001))
    result = report(tmp_path, "logs")
    assert len(result.findings) == 2 and "gaps" not in result.report


def test_what_a_test_accepts_in_one_run_still_fails_another(tmp_path):
    for run in ("old", "new"):
        write_log(tmp_path / run, finding(test="a"), host=run, run=run)
    accept(tmp_path / "old", ("a", "*"), run="old")
    assert [report(tmp_path, *runs).status for runs in (["old"], ["old", "new"])] == [0, 66]
