"""`devguard run` around ordinary commands, some of which play the shim's part."""

import json
import shlex
import shutil
import stat
from pathlib import Path

import pytest
from harness import BUILD, DEVGUARD, PYTHON, SHIM, run
from report.logs import finding, mismatch, usage


def logging(*records, name="job", **process):
    """A shell command that logs these records."""
    lines = [json.dumps(record) for record in [{"type": "process", "schema": 1, **process}, *records]]
    return f'printf "%s\\n" {shlex.join(lines)} > "$DEVGUARD_LOG_DIR/{name}.jsonl"'


def watch(folder, script, *options, **settings):
    result = run(DEVGUARD, "--json", "r.json", *options, "sh", "-c", script, cwd=folder, **settings)
    result.report = json.loads((folder / "r.json").read_text())
    assert result.report["exit_code"] == result.status
    return result


@pytest.mark.parametrize(
    "script, options, status",
    [
        ("true", [], 0),
        ("exit 3", [], 3),
        ("kill -9 $$", [], 137),
        ("true", ["--require-cuda"], 66),
        (logging(usage()), ["--require-cuda"], 0),
        (logging(finding()), [], 66),
        (logging(finding()) + "; exit 3", [], 3),
        (logging(finding()), ["--fail-on", "never"], 0),
        (logging(finding()), ["--fail-on", "never", "--halt"], 66),
        (logging(finding(severity="warning")), ["--halt"], 0),
    ],
    ids=range(10),
)
def test_exit_status(tmp_path, script, options, status):
    assert watch(tmp_path, script, *options).status == status


def test_commands_that_cannot_run(tmp_path):
    (tmp_path / "train.py").touch()
    for command, status, reason in [
        ("no-such-program", 127, "no-such-program: command not found"),
        ("train.py", 127, "Did you mean python train.py?"),
        ("./train.py", 126, "Permission denied"),
        ("/", 126, "Is a directory"),
    ]:
        result = run(DEVGUARD, command, cwd=tmp_path)
        assert result.status == status and reason in result.stderr and result.stderr.count("\n") == 1


def test_streams_pass_through_and_nothing_else_is_inherited(tmp_path):
    script = "cat; echo to-stderr >&2; ls /proc/$$/fd; grep -E 'Sig(Blk|Ign)' /proc/self/status"
    result = watch(tmp_path, script, stdin="typed\n")
    assert result.stdout == run("sh", "-c", script, stdin="typed\n").stdout
    assert result.stderr == "to-stderr\ndevguard: summary: nothing was checked. No CUDA call was seen.\n"


def test_a_closed_standard_error_costs_neither_the_status_nor_the_logs(tmp_path):
    result = run("sh", "-c", '"$0" --log-dir logs sh -c "exit 5" 2>&-', DEVGUARD, cwd=tmp_path)
    (log,) = (tmp_path / "logs").iterdir()
    assert result.status == 5 and [json.loads(line)["type"] for line in log.open()] == ["run", "end"]


@pytest.mark.unsanitized
def test_an_existing_preload_is_kept_behind_the_shim(tmp_path):
    result = watch(tmp_path, 'sh -c "printenv LD_PRELOAD"', env={"LD_PRELOAD": f"libm.so.6 {SHIM}:libz.so.1"})
    assert result.stdout == f"{SHIM.resolve()}:libm.so.6:libz.so.1\n"


@pytest.mark.unsanitized
def test_a_job_with_a_preloaded_sanitizer_starts():
    # Older runtimes fail at random where the kernel spreads addresses widely.
    fixed_layout = ["setarch", "-R", "env"] if run("setarch", "-R", "true").status == 0 else ["env"]
    for runtime in ("libasan.so", "libtsan.so"):
        path = run("c++", f"-print-file-name={runtime}").stdout.strip()
        result = run(*fixed_layout, f"LD_PRELOAD={path}:{SHIM}", "ASAN_OPTIONS=detect_leaks=0", "/bin/echo", "started")
        assert (result.status, result.stdout) == (0, "started\n"), result.stderr


@pytest.mark.skipif(Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists(), reason="this machine has a driver")
@pytest.mark.parametrize(("ending", "is_hinted"), [("torch.ones(1).cuda()", True), ("pass", False)])
def test_a_job_that_fails_for_want_of_a_gpu_is_pointed_to_the_simulator(ending, is_hinted):
    result = run(DEVGUARD, PYTHON, "-c", f"import torch; torch.cuda.is_available(); {ending}")
    assert ("put --simulate 2 before its command" in result.stderr) == is_hinted, result.stderr
    assert "cannot explain" not in result.stderr


def test_the_default_log_folder_is_private_and_removed(tmp_path):
    result = watch(tmp_path, 'stat -c "%a %n" "$DEVGUARD_LOG_DIR"', env={"TMPDIR": tmp_path})
    mode, folder = result.stdout.split()
    assert mode == "700" and Path(folder).parent == tmp_path and not Path(folder).exists()


def test_a_shared_log_folder_keeps_runs_apart_and_loses_nothing(tmp_path):
    assert watch(tmp_path, "cd /; " + logging(finding(), name="earlier"), "--log-dir", "a/logs").status == 66
    assert stat.S_IMODE((tmp_path / "a/logs").stat().st_mode) == 0o700
    concurrent = logging(finding(line=8), name="concurrent", run="another")
    assert watch(tmp_path, concurrent, "--log-dir", "a/logs").findings == []
    merged = run(DEVGUARD, "report", tmp_path / "a/logs").stdout
    assert "2 errors" in merged and "2 invocations" in merged


@pytest.mark.parametrize("loss", ['rm -r "$DEVGUARD_LOG_DIR"', 'truncate -s -9 "$DEVGUARD_LOG_DIR/job.jsonl"'])
def test_a_log_that_the_job_destroys_fails_the_run(tmp_path, loss):
    result = watch(tmp_path, f"{logging(finding())}; {loss}")
    assert (result.status, result.findings) == (2, []) and "  Incomplete: " in result.stderr


def test_another_runs_unfinished_files_are_no_gap(tmp_path):
    theirs = 'cd "$DEVGUARD_LOG_DIR"; printf {cut >> job.jsonl; touch n-1-1798178233865080.jsonl n-1.1.other.unlogged'
    assert watch(tmp_path, f"{logging(run='other')}; {theirs}").status == 0


def test_a_pytorch_error_is_explained_last_and_once(tmp_path):
    records = [
        mismatch(),
        {"type": "update", "id": 1, "severity": "error"},
        finding(2, "peer-pointer", "warning", time=200),
    ]
    result = watch(tmp_path, logging(*records) + "; echo Traceback >&2; exit 1")
    assert result.stderr.count("Stack, innermost first") == 1
    assert result.stderr.splitlines()[-1] == "  Fix: change it"
    assert "tensor-device-mismatch" in result.stderr.splitlines()[-3]


def test_the_first_finding_is_explained_again_only_if_it_went_elsewhere(tmp_path):
    assert "Stack, innermost first" in watch(tmp_path, logging(finding(stderr=1))).stderr
    on_console = logging(finding(stderr="INODE")).replace('"INODE"', "'$(stat -Lc %i /proc/$$/fd/2)'")
    summary = watch(tmp_path, on_console).stderr
    assert "Fix: change it" in summary and "Stack, innermost first" not in summary


def test_findings_of_a_worker_that_outlives_its_launcher_are_waited_for(tmp_path):
    assert watch(tmp_path, f"(sleep 0.1; {logging(finding())}) &").rules == ["foreign-pointer"]


def test_a_process_without_the_shim_is_named(tmp_path):
    result = watch(tmp_path, "sleep 1 & env -u LD_PRELOAD sleep 1.01; wait")
    assert [escape["command"] for escape in result.report["escaped"]] == ["sleep 1.01"]
    assert "1 process escaped the shim" in result.stderr


def test_timeout_ends_the_whole_tree(tmp_path):
    result = watch(tmp_path, "setsid sleep 500 & echo $!; sleep 500", "--timeout", "1")
    assert (result.status, result.report["timed_out"]) == (124, True) and "ran out of time" in result.stderr
    assert not Path("/proc", result.stdout.strip()).exists()


def test_steps_needs_no_simulator(tmp_path):
    (tmp_path / "train.py").write_text(
        "import torch\noptimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=1)\n"
        "for step in range(9):\n    print(step)\n    optimizer.step()\n"
    )
    result = watch(tmp_path, f"exec {shlex.quote(str(PYTHON))} train.py", "--steps", 2)
    assert (result.status, result.stdout) == (0, "0\n1\n") and "simulated" not in result.report


def test_suppressions_from_a_pipe_reach_the_job():
    script = """"$0" --suppressions <(echo 'rule:host-pointer # ok') sh -c 'cat "$DEVGUARD_SUPPRESSIONS"'"""
    result = run("bash", "-c", script, DEVGUARD)
    assert result.stdout == "rule:host-pointer\n" and "Unused suppression" in result.stderr


def test_a_report_that_cannot_be_written_fails_a_clean_run():
    result = run(DEVGUARD, "--json", "/dev/full", "true")
    assert result.status == 2 and "cannot write /dev/full: No space left" in result.stderr


def test_an_installation_with_a_space_in_its_path(tmp_path):
    home = tmp_path / "my tools"
    (home / "bin").mkdir(parents=True)
    (home / "lib").mkdir()
    shutil.copy(SHIM, home / "lib")
    (home / "lib/devguard").symlink_to(BUILD / "lib/devguard")
    devguard, cache = shutil.copy(DEVGUARD, home / "bin"), {"XDG_CACHE_HOME": tmp_path / "cache"}
    assert f"{home}/lib/libdevguard.so" in run(devguard, "cat", "/proc/self/maps", env=cache).stdout
    printed = run(devguard, "--print-shim-path", env=cache).stdout.strip()
    assert " " not in printed and Path(printed).resolve() == home / "lib/libdevguard.so"
