"""How the commands of a job ended, when the logs or reports of several nodes are merged."""

import itertools
import json

import pytest
from report.logs import finding, report, usage, write_log

CRASH, TIMEOUT, SUCCESS = {"exit_code": 7}, {"exit_code": 124, "timed_out": True}, {"exit_code": 0}


def write_run(folder, host, ending):
    folder.mkdir(exist_ok=True)
    records = [{"type": "run", "schema": 1, "host": host, "run": host, "command": ["x"]}, {"type": "end", **ending}]
    (folder / f"{host}.run.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return folder


@pytest.mark.parametrize("endings", [*itertools.permutations([CRASH, TIMEOUT, {"exit_code": 139}])])
def test_each_crash_is_kept_beside_a_timeout_in_every_form(tmp_path, endings):
    folders = [write_run(tmp_path / f"node{number}", f"node{number}", each) for number, each in enumerate(endings)]
    apart = [report(tmp_path, folder) for folder in folders]
    merged = report(tmp_path, *folders)
    assert f"The job ended with status 7 on node{endings.index(CRASH)}." in merged.stdout
    texts = [merged.stdout, json.dumps(merged.report), "\n".join(json.dumps(each.report) for each in apart)]
    for result in [merged, *(report(tmp_path, "-", stdin=text) for text in texts)]:
        assert sorted(run["exit_code"] for run in result.report["failed_runs"]) == [7, 139]
        assert result.status == 2 and "ran out of time" in result.stdout and result.report["command_exit_code"] != 124


def test_a_crash_under_the_shim_alone_is_kept_beside_a_run(tmp_path):
    write_log(write_run(tmp_path / "logs", "node0", TIMEOUT), usage(), exited=False)
    assert report(tmp_path, "logs").report["crashed"]


@pytest.mark.parametrize(
    "ending, options, status", [(CRASH, [], 2), (TIMEOUT, [], 2), (SUCCESS, [], 0), (CRASH, ["--fail-on", "never"], 0)]
)
def test_a_job_that_did_not_get_to_its_end_does_not_pass(tmp_path, ending, options, status):
    assert report(tmp_path, write_run(tmp_path / "logs", "node0", ending), *options).status == status


@pytest.mark.parametrize(
    "exit_records, status", [([], 2), ([{"type": "exit", "status": 1}], 2), ([{"type": "exit"}], 0)]
)
def test_a_job_under_the_shim_alone_passes_only_if_it_ended_well(tmp_path, exit_records, status):
    write_log(tmp_path / "logs", usage(), *exit_records, exited=False)
    result = report(tmp_path, "logs")
    assert result.status == status
    for saved in (result.stdout, json.dumps(result.report)):
        assert report(tmp_path, "-", stdin=saved).status == status
    assert report(tmp_path, "logs", "--fail-on", "never").status == 0


def test_a_crash_that_a_suppressed_error_explains_passes(tmp_path):
    write_log(write_run(tmp_path / "logs", "node0", CRASH), finding(suppressed="rule:foreign-pointer"))
    assert report(tmp_path, "logs").status == 0
