"""How the commands of a job ended, when the logs or reports of several nodes are merged."""

import itertools
import json
from xml.etree import ElementTree

import pytest
from harness import DEVGUARD, run
from report.logs import finding, report, usage, write_log

HANG = {"exit_code": 66, "hung": True}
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


def with_a_suppressed_error(folder, host, ending):
    write_log(write_run(folder, host, ending), finding(suppressed="rule:foreign-pointer"), run=host)
    return folder


@pytest.mark.parametrize("ending, status", [(CRASH, 0), (TIMEOUT, 2), (HANG, 2)])
def test_a_suppressed_error_explains_a_crash_but_no_stop(tmp_path, ending, status):
    result = report(tmp_path, with_a_suppressed_error(tmp_path / "logs", "node0", ending))
    assert (result.status, report(tmp_path, "-", stdin=json.dumps(result.report)).status) == (status, status)


def test_a_suppressed_error_explains_no_other_jobs_crash(tmp_path):
    folders = [with_a_suppressed_error(tmp_path / "a", "a", SUCCESS), write_run(tmp_path / "b", "b", CRASH)]
    merged, apart = report(tmp_path, *folders), [report(tmp_path, folder).report for folder in folders]
    texts = [json.dumps(merged.report), "\n".join(map(json.dumps, apart))]
    assert [merged.status, *(report(tmp_path, "-", stdin=text).status for text in texts)] == [2, 2, 2]


def test_a_hang_is_read_back_from_the_console(tmp_path):
    result = report(tmp_path, "-", stdin=report(tmp_path, write_run(tmp_path / "logs", "node0", HANG)).stdout)
    assert result.status == 2 and result.report["hung"]


def test_every_format_tells_of_a_failure_that_nothing_explains(tmp_path):
    command = [DEVGUARD, "report", write_run(tmp_path / "logs", "node0", CRASH), "--html", "r.html"]
    result = run(*command, cwd=tmp_path, env={"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": tmp_path / "r.md"})
    assert "::error title=devguard::The job ended with status 7." in result.stdout + result.stderr
    assert all("devguard: the job failed" in (tmp_path / name).read_text() for name in ("r.html", "r.md"))


@pytest.mark.parametrize("job_with_the_error, outcomes", [("crashed", []), ("another", ["error"])])
def test_junit_tells_of_a_crash_beside_another_jobs_error(tmp_path, job_with_the_error, outcomes):
    write_log(write_run(tmp_path / "logs", "crashed", CRASH), finding(), run=job_with_the_error)
    assert report(tmp_path, "logs", "--junit", "r.xml").status == 66
    case = ElementTree.parse(tmp_path / "r.xml").find(".//testcase[@name='job']")
    assert [end.tag for end in case if end.tag != "system-out"] == outcomes


def test_a_finding_decides_the_status_before_a_report_that_cannot_be_written(tmp_path):
    write_log(tmp_path / "faulty", finding())
    write_log(tmp_path / "clean", usage())
    assert [report(tmp_path, name, "--html", "/dev/full").status for name in ("faulty", "clean")] == [66, 2]


def test_ranks_that_have_no_log_are_named(tmp_path):
    for rank in range(4):
        write_log(tmp_path / f"node{rank // 2}", usage(), rank=rank, world=4, host=f"node{rank}")
    apart = [report(tmp_path, name) for name in ("node0", "node1")]
    assert "There is no log of ranks 2-3." in apart[0].stdout
    assert "no log of" not in report(tmp_path, "-", stdin="\n".join(json.dumps(each.report) for each in apart)).stdout
