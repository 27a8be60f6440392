"""pytest starts itself again under devguard, and stays the process that the user started."""

import os
import select
import signal
import subprocess

import pytest
from harness import DEVGUARD, HANG_LIMIT_S, PYTHON, run
from pytest_plugin.plugin_runs import PLUGIN, PYTEST, check

FROM_A_SCRIPT = ["-c", "import pytest, sys; sys.exit(pytest.main(sys.argv[1:]))", "-p", "pytest_devguard"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("command", [PYTEST, [PYTHON, *FROM_A_SCRIPT]], ids=["main", "script"])
def test_the_tests_end_with_their_launcher(tmp_path, command, number):
    (tmp_path / "test_it.py").write_text("import os\ndef test_it():\n  print('began', flush=True)\n  os.read(0, 1)")
    env = {name: str(value) for name, value in {**os.environ, **PLUGIN}.items()}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*command, "-qs", "--devguard-simulate", "1"], cwd=tmp_path, env=env, **pipes) as job:
        assert job.stdout.readline() == b"began\n"
        job.send_signal(number)
        # The pipe ends when the last process that holds it has ended.
        assert select.select([job.stdout], [], [], HANG_LIMIT_S)[0] and job.stdout.read(1) == b""
        assert job.wait() == -number


@pytest.mark.parametrize("words", [PYTEST[1:], FROM_A_SCRIPT], ids=["main", "script"])
def test_the_interpreter_keeps_its_flags(tmp_path, words):
    suite = """
    def test_it():
        assert sys.flags.dev_mode and sys._xoptions["own"] == "1" and sys.flags.no_user_site
        assert "error::BytesWarning" in sys.warnoptions and "DEVGUARD_CLI" in os.environ
    """
    result = check(tmp_path, suite, command=[PYTHON, "-sX", "dev", "-Xown=1", "-Werror::BytesWarning", *words])
    assert result.status == 0 and "1 passed" in result.stdout, result.stdout


def test_a_python_that_ignores_its_environment_still_waits_for_pytorch(tmp_path):
    (tmp_path / "pytest_devguard").symlink_to(PLUGIN["PYTHONPATH"] / "pytest_devguard")
    suite = "def test_it(): assert sys.flags.ignore_environment and 'ImportWatcher' in str(sys.meta_path)"
    assert check(tmp_path, suite, command=[PYTHON, "-EB", *PYTEST[1:]]).status == 0


@pytest.mark.parametrize("settings", ["", "[run]\ndata_file = out/measured\nparallel = true"])
def test_coverage_run_keeps_its_data(tmp_path, settings):
    (tmp_path / ".coveragerc").write_text(settings)
    assert check(tmp_path, "def test_it():\n  pass", command=[PYTHON, "-m", "coverage", "run", *PYTEST[1:]]).status == 0
    if settings:
        run(PYTHON, "-m", "coverage", "combine", cwd=tmp_path)
    measured = run(PYTHON, "-m", "coverage", "report", "--include=test_it.py", "--fail-under=100", cwd=tmp_path)
    assert measured.status == 0, measured.stdout + measured.stderr


@pytest.mark.parametrize("launcher", [[], ["-m", "coverage", "run"]], ids=["plain", "measured"])
def test_files_that_only_look_like_coverage_data_stay_protected(tmp_path, launcher):
    names = (".coveragerc", "coverage.json", "coverage.xml")
    for name in names:
        (tmp_path / name).write_text("")
    suite = f"def test_it():\n  for name in {names}: print('[run]', file=open(name, 'w'))"
    assert check(tmp_path, suite, command=[PYTHON, *launcher, *PYTEST[1:]]).status == 0
    assert [(tmp_path / name).read_text() for name in names] == [""] * 3


def test_a_test_finds_no_child_that_it_did_not_start(tmp_path):
    result = check(tmp_path, "def test_it():\n  with pytest.raises(ChildProcessError): os.waitpid(-1, os.WNOHANG)")
    assert result.status == 0 and "notices" not in result.report and "escaped" not in result.report


@pytest.mark.parametrize(
    "option, status",
    [
        ("--devguard-simulate=2", 0),
        ("--devguard-simulate=3", 4),
        ("--devguard-provoke=inputs", 4),
        ("--devguard-options=--require-cuda", 4),
    ],
)
def test_an_option_that_an_outer_devguard_would_not_carry_out_is_refused(tmp_path, option, status):
    (tmp_path / "test_it.py").write_text("def test_it(): pass")
    result = run(DEVGUARD, "--simulate", 2, *PYTEST, option, cwd=tmp_path, env=PLUGIN)
    assert result.status == status and ("has no effect" in result.stderr) == bool(status), result.stderr


@pytest.mark.parametrize("outer, status", [([], 4), (["--simulate", 1], 0)])
def test_settings_that_ask_for_simulated_gpus_never_get_real_ones(tmp_path, outer, status):
    (tmp_path / "test_it.py").write_text("def test_it(): pass")
    result = run(DEVGUARD, *outer, *PYTEST, cwd=tmp_path, env={**PLUGIN, "PYTEST_ADDOPTS": "--devguard-simulate=2"})
    assert result.status == status and ("has no effect" in result.stderr) == bool(status), result.stderr


def test_options_alone_start_devguard_unless_they_are_the_projects_settings(tmp_path):
    (tmp_path / "test_it.py").write_text("def test_it(): pass")
    option = "--devguard-options=--require-cuda"
    assert run(*PYTEST, option, cwd=tmp_path, env=PLUGIN).status == 66
    assert run(*PYTEST, cwd=tmp_path, env={**PLUGIN, "PYTEST_ADDOPTS": option}).status == 0
