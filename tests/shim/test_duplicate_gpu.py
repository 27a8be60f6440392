"""The advice for two ranks on one GPU fits the cause, and cures it."""

import pytest
from case_files import sample_of
from harness import simulate, torchrun

JOB = """\
import os
import torch
from torch import distributed

local_rank = int(os.environ["LOCAL_RANK"])
{select}
distributed.init_process_group("nccl", device_id={group})
distributed.barrier() if {group} else None
total = torch.ones(1, device={device})
distributed.all_reduce(total)
assert total.item() == distributed.get_world_size()
distributed.destroy_process_group()
"""
OWN = "torch.cuda.set_device(local_rank)"
WRAPPED = "torch.cuda.set_device(local_rank % torch.cuda.device_count())"
BOUND = 'torch.device("cuda", local_rank)'
CALL, FEWER, ALREADY = "Call torch.cuda.set_device", "Start no more ranks", "selected a device already"

# The job, the phrases that its advice has, and the job's changes by that advice.
CAUSES = {
    "never_selected": ({}, {CALL}, {"select": OWN}),
    "all_select_gpu_0": ({"select": "torch.cuda.set_device(0)"}, {ALREADY}, {"select": OWN}),
    "fixed_gpu_after_selecting": ({"select": OWN, "device": '"cuda:0"'}, {ALREADY}, {"device": '"cuda"'}),
    "fixed_gpu_in_bound_group": (
        {"select": OWN, "group": BOUND, "device": '"cuda:0"'},
        {ALREADY},
        {"device": '"cuda"'},
    ),
    "too_many_ranks": ({"select": WRAPPED, "ranks": 3}, {FEWER}, {"ranks": 2}),
    "too_many_and_never_selected": ({"ranks": 3}, {FEWER, CALL}, {"ranks": 2, "select": OWN}),
    "one_gpu_shown_to_all": (
        {"select": 'os.environ["CUDA_VISIBLE_DEVICES"] = "0"'},
        {FEWER},
        {"select": 'os.environ["CUDA_VISIBLE_DEVICES"] = str(local_rank)'},
    ),
}


def run_job(folder, select="", group=None, device='"cuda"', ranks=2):
    folder.mkdir()
    (folder / "job.py").write_text(JOB.format(select=select, group=group, device=device))
    return simulate(folder, *torchrun(ranks), "job.py", values="cpu")


@pytest.mark.parametrize("cause", sample_of(CAUSES, 3))
def test_advice_fits_and_cures(cause, tmp_path):
    job, phrases, changes = CAUSES[cause]
    faulty = run_job(tmp_path / "faulty", **job)
    hints = [finding["hint"] for finding in faulty.findings if finding["rule"] == "duplicate-gpu"]
    assert hints, faulty.stderr
    for hint in hints:
        assert {phrase for phrase in (CALL, FEWER, ALREADY) if phrase in hint} == phrases, hint
    cured = run_job(tmp_path / "cured", **job | changes)
    assert cured.status == 0 and not cured.findings, cured.stderr


SUBGROUP = """\
import os
import torch
from torch import distributed

own = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
torch.cuda.set_device(own)
distributed.init_process_group("gloo")
group = distributed.new_group(backend="nccl", device_id=own)
distributed.barrier(group)
total = torch.ones(1, device="cuda:0")
distributed.all_reduce(total, group=group)
assert total.item() == 2
distributed.destroy_process_group()
"""


def test_subgroup_is_described_by_its_own_device(tmp_path):
    (tmp_path / "job.py").write_text(SUBGROUP)
    faulty = simulate(tmp_path, *torchrun(2), "job.py", values="cpu")
    [finding] = [finding for finding in faulty.findings if finding["rule"] == "duplicate-gpu"]
    assert "Its process group uses cuda:1." in finding["details"]
    assert ALREADY in finding["hint"]
    (tmp_path / "job.py").write_text(SUBGROUP.replace('"cuda:0"', '"cuda"'))
    cured = simulate(tmp_path, *torchrun(2), "job.py", values="cpu")
    assert cured.status == 0 and not cured.findings, cured.stderr
