"""When --steps cuts off a job that does not end, and what counts as a save."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from pytorch.package import load

steps = load("cuts.steps")
KIB, MIB = 2**10, 2**20


@pytest.mark.parametrize(
    "written, periods",
    [([0], 1), ([20 * KIB, 500 * MIB], 1), ([500 * MIB, 2 * MIB, 20 * KIB], 3)],
    ids=["idle", "logging", "saving"],
)
def test_a_job_is_cut_off_only_after_a_period_without_a_save(monkeypatch, written, periods):
    passed, notices = [], []
    monkeypatch.setattr(steps, "time", SimpleNamespace(sleep=lambda _: passed.append(written[len(passed)])))
    monkeypatch.setattr(steps, "_bytes_written", lambda _: sum(passed))
    monkeypatch.setattr(steps, "native", SimpleNamespace(record_progress=lambda _, text: notices.append(text)))
    monkeypatch.setattr(steps, "_exit_at_once", sys.exit)
    with pytest.raises(SystemExit):
        steps._cut_off_when_idle()
    assert (len(passed), notices) == (periods, ["The job did not end by itself, and was cut off."])


def test_a_save_counts_though_it_reaches_no_disk():
    before = steps._bytes_written(os.getpid())
    with open(os.memfd_create("checkpoint"), "wb") as file:
        file.write(bytes(2 * MIB))
    assert steps._bytes_written(os.getpid()) - before >= 2 * MIB


def test_a_save_counts_while_a_grandchild_is_still_writing_it():
    before = steps._bytes_written(os.getpid())
    command = ["sh", "-c", f"(head -c {2 * MIB} /dev/zero >/dev/null; echo written; read -r _); true"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert steps._bytes_written(os.getpid()) - before >= 2 * MIB
