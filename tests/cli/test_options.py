"""The command line."""

import shutil

import pytest
from harness import DEVGUARD, PYTHON, SHIM, run

RULES = """tensor-device-mismatch invalid-device foreign-pointer host-pointer foreign-stream foreign-event
foreign-handle foreign-function duplicate-gpu cuda-after-fork peer-pointer memcpy-direction stray-context
visible-devices-ignored capture-on-other-device unexplained-error untrained-parameter discarded-move idle-gpu
unfinished-copy wrong-device-wait per-device-setup stream-race escapes-capture
collective-mismatch collective-deadlock""".split()


@pytest.mark.parametrize(
    "words, reason",
    [
        ("", "no command"),
        ("run --halt --", "no command"),
        ("--simulat 2 JOB", "unknown option --simulat; did you mean --simulate?"),
        ("-x JOB", "unknown option -x"),
        ("--simulate 17 JOB", "from 1 to 16, not '17'"),
        ("--simulate JOB", "from 1 to 16, not 'touch'"),
        ("--simulate 2 --values gpu JOB", "one of cpu|none"),
        ("--simulate 2 --gpu-memory 24 JOB", "with a unit"),
        ("--values none JOB", "add --simulate"),
        ("--no-shim JOB", "add --simulate"),
        ("--fail-on all JOB", "one of error|warning|never"),
        ("--timeout -1 JOB", "needs a time"),
        ("--timeout nan JOB", "needs a time"),
        ("--json --halt JOB", "--json needs a value"),
        ("--json missing/r.json JOB", "cannot write --json missing/r.json: No such file"),
        ("--json . JOB", "Is a directory"),
        ("--json r --html r JOB", "would overwrite"),
        ("--log-dir /dev/null/logs JOB", "cannot make the log folder"),
        ("--suppressions missing JOB", "cannot read missing"),
        ("--suppressions . JOB", "Is a directory"),
        ("report", "needs a PATH"),
        ("report --halt logs", "unknown option --halt"),
        ("rules foreign-ponter", "did you mean foreign-pointer?"),
    ],
)
def test_a_wrong_call_names_its_cause_and_runs_nothing(tmp_path, words, reason):
    result = run(DEVGUARD, *words.replace("JOB", "touch ran").split(), cwd=tmp_path)
    assert (result.status, result.stdout) == (2, "") and reason in result.stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("start", [[], ["run"], ["--fail-on=never", "--"], ["run", "--timeout", "1h"]])
def test_options_end_at_the_command(start):
    result = run(DEVGUARD, *start, "printf", "%s|", "--json", "", "--help", "--", "a b")
    assert (result.status, result.stdout) == (0, "--json||--help|--|a b|")


@pytest.mark.parametrize("words, env", [(["--verbose"], {}), ([], {"DEVGUARD_VERBOSE": "1"})])
def test_verbose_says_what_was_set_and_reaches_the_job(words, env):
    result = run(DEVGUARD, *words, "printenv", "DEVGUARD_VERBOSE", env=env)
    assert result.stdout == "1\n" and "devguard: verbose: set LD_PRELOAD=" in result.stderr
    assert "verbose" not in run(DEVGUARD, "true").stderr


def test_rules_are_listed_and_explained():
    assert sorted(line.split()[0] for line in run(DEVGUARD, "rules").stdout.splitlines()) == sorted(RULES)
    for rule in RULES:
        page = run(DEVGUARD, "rules", rule).stdout
        assert page.startswith(rule) and "Example:" in page and "Fix:" in page


def test_help_version_and_shim_path():
    assert "Examples:" in run(DEVGUARD, "--help").stdout and "PATH" in run(DEVGUARD, "report", "-h").stdout
    assert run(DEVGUARD, "--version").stdout.startswith("devguard 0.")
    assert run(DEVGUARD, "--print-shim-path").stdout == f"{SHIM.resolve()}\n"


@pytest.mark.parametrize(
    "typed, offered",
    [
        ("--sim", "--simulate"),
        ("--fail-on w", "warning"),
        ("--json x --values ''", "cpu none"),
        ("report --s", "--suppressions --sarif --source-root"),
        ("rules host", "host-pointer"),
        ("python --sim", ""),
    ],
)
def test_bash_completion(typed, offered):
    script = f"""eval "$("$0" --completion bash)"; COMP_WORDS=(devguard {typed})
    COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _devguard; echo "${{COMPREPLY[*]}}" """
    assert run("bash", "-c", script, DEVGUARD).stdout.strip() == offered


def test_doctor_on_a_sound_installation_and_on_a_broken_one(tmp_path):
    result = run(DEVGUARD, "doctor", "--python", PYTHON)
    states = {line[11:21].strip(): line[2:9].strip() for line in result.stdout.splitlines()}
    assert [states[topic] for topic in ("Shim", "Stacks", "Python", "PyTorch", "Dry run")] == ["ok"] * 5, result.stdout
    assert result.status == 0 and "cannot see" in result.stdout
    (tmp_path / "bin").mkdir()
    alone = run(shutil.copy(DEVGUARD, tmp_path / "bin"), "doctor", "--python", "missing")
    assert alone.status == 1 and "broken   Shim" in alone.stdout and "missing does not answer" in alone.stdout


def test_doctor_describes_the_gpus_that_it_finds():
    result = run(DEVGUARD, "--simulate", 3, "--no-shim", DEVGUARD, "doctor")
    assert "3 visible GPUs" in result.stdout and "cuda:2 is NVIDIA A100" in result.stdout
