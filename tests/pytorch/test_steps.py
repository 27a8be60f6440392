"""When --steps cuts off a job that does not end, on a stand-in clock and disk."""

import resource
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
    monkeypatch.setattr(resource, "getrusage", lambda _: SimpleNamespace(ru_oublock=sum(passed) // 512))
    monkeypatch.setattr(steps, "native", SimpleNamespace(record_progress=lambda _, text: notices.append(text)))
    monkeypatch.setattr(steps, "_exit_at_once", sys.exit)
    with pytest.raises(SystemExit):
        steps._cut_off_when_idle()
    assert (len(passed), notices) == (periods, ["The job did not end by itself, and was cut off."])
