"""`devguard report` on a real job's logs comes to the verdict that the job deserves."""

import os
import signal

import pytest
from cli.test_never_passes_falsely import MACHINE, job, watch
from harness import SHIM, run
from report.logs import report

POOL = """
import multiprocessing
def task(_):
    start()
if __name__ == "__main__":
    with multiprocessing.get_context("{method}").Pool(1) as pool:
        pool.map(task, [0])
        {ending}
"""


def alone(folder, program, **variables):
    """The statuses of the job under LD_PRELOAD alone, and of the report."""
    env = {**MACHINE, "LD_PRELOAD": SHIM, "DEVGUARD_LOG_DIR": "logs", **variables}
    return run(*job(folder, program), cwd=folder, env=env).status, report(folder, "logs").status


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize(
    "ending, statuses",
    [("pass", (0, 0)), ("start()", (0, 0)), ("raise OSError", (1, 2)), ("pool.terminate(), os.abort()", (-6, 2))],
)
def test_a_killed_worker_is_judged_by_how_its_pools_process_ends(tmp_path, method, ending, statuses):
    assert alone(tmp_path, POOL.format(method=method, ending=ending), RANK=0, WORLD_SIZE=1) == statuses


@pytest.mark.parametrize("ending, status", [("pass", 0), ("raise OSError", 2)])
def test_logs_that_were_picked_by_their_suffix_and_joined_keep_their_verdict(tmp_path, ending, status):
    alone(tmp_path, POOL.format(method="fork", ending=ending))
    (tmp_path / "all.jsonl").write_text("".join(log.read_text() for log in tmp_path.glob("logs/*.jsonl")))
    assert report(tmp_path, "all.jsonl").status == status


@pytest.mark.parametrize("outer, inner", [("fork", "spawn"), ("spawn", "spawn"), ("spawn", "fork")])
@pytest.mark.parametrize("ending, statuses", [("pass", (0, 0)), ("raise OSError", (1, 2))])
def test_a_workers_worker_is_judged_by_the_outermost_process(tmp_path, outer, inner, ending, statuses):
    program = f"""
    import multiprocessing
    def task():
        start()
    def killed_server():
        worker = multiprocessing.get_context("{inner}").Process(target=task)
        worker.start(), worker.join(), os.kill(os.getpid(), 9)
    if __name__ == "__main__":
        server = multiprocessing.get_context("{outer}").Process(target=killed_server)
        server.start(), server.join()
        {ending}
    """
    assert alone(tmp_path, program) == statuses


def test_a_daemon_whose_parent_was_not_yet_waited_for_is_judged_by_itself(tmp_path):
    program = """
    if not sys.argv[1:]:
        subprocess.run([sys.executable, "-IS", sys.argv[0], "daemon"], stdout=subprocess.PIPE)
    elif (parent := os.getpid()) and os.fork() == 0:
        while os.getppid() == parent:
            os.sched_yield()
        start()
    """
    assert alone(tmp_path, program) == (0, 0)


@pytest.mark.parametrize("then, statuses", [("start()", (0, 0)), ("start(), os.abort()", (-6, 2))])
def test_a_script_may_replace_itself(tmp_path, then, statuses):
    program = f"""
    if sys.argv[1:]:
        {then}
    else:
        cuda.cuInit(0)
        os.execv(sys.executable, [sys.executable, "-IS", sys.argv[0], "again"])
    """
    assert alone(tmp_path, program) == statuses


def test_a_wrapper_that_ignores_a_crash_hides_nothing(tmp_path):
    program = "(start(), os.abort()) if sys.argv[1:] else subprocess.call([sys.executable, '-IS', sys.argv[0], 'x'])"
    assert alone(tmp_path, program) == (0, 2)


@pytest.mark.parametrize("kept_lines", [0, 2])
def test_a_log_that_is_missing_or_cut_at_a_line_is_a_gap(tmp_path, kept_lines):
    assert watch(tmp_path, "start()\nmisuse()", "--log-dir", "logs").status == 66
    [log] = tmp_path.glob("logs/*[0-9].jsonl")
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:kept_lines])) if kept_lines else log.unlink()
    result = report(tmp_path, "logs")
    assert (result.status, result.findings) == (2, []) and "missing or cut" in result.stdout


def test_logs_that_the_job_deleted_stay_a_gap(tmp_path):
    program = "subprocess.call('rm logs/*', shell=True)\nstart()"
    assert (watch(tmp_path, program, "--log-dir", "logs").status, report(tmp_path, "logs").status) == (2, 2)


def test_a_worker_that_outlives_the_command_is_a_gap(tmp_path):
    program = """
    if sys.argv[1:]:
        start(), print(flush=True), c.CDLL(None).sleep(600)
    else:
        command = [sys.executable, "-IS", sys.argv[0], "x"]
        worker = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        worker.stdout.readline(), print(worker.pid)
    """
    watched = watch(tmp_path, program, "--log-dir", "logs")
    result = report(tmp_path, "logs")
    os.kill(int(watched.stdout), signal.SIGKILL)
    assert (watched.status, result.status) == (2, 2) and "outlived the command" in result.stdout
