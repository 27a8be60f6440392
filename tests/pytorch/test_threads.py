"""A helper thread starts on GPU 0, and is traced to the line that started its work."""

import pytest
from pytorch.forked import run_forked

START = """\
# ranks: 2
import os, threading, torch
from concurrent.futures import ThreadPoolExecutor
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
torch.distributed.init_process_group("nccl")
tokens = torch.ones(4).cuda() * 2
def count():
    return torch.cuda.mem_get_info()
def add():
    return torch.ones(4).cuda() + tokens
pool = ThreadPoolExecutor(1)
pool.submit(len, []).result()
"""
LAST_LINE = START.count("\n") + 1


def findings_of(folder, last_line, start=START):
    (folder / "job.py").write_text(f"{start}{last_line}\n")
    return run_forked(folder, folder / "job.py").findings


def started_at(finding):
    return [each["site"]["line"] for each in finding.get("related", []) if each["label"].endswith("work was started")]


@pytest.mark.parametrize(
    ("last_line", "site", "advice"),
    [
        ("thread = threading.Thread(target=count); thread.start(); thread.join()", 8, "set_device"),
        ("pool.submit(count).result()", 8, "set_device"),
        ("pool.submit(torch.cuda.synchronize).result()", LAST_LINE, "CUDA_VISIBLE_DEVICES"),
    ],
    ids=["thread", "second-task-of-a-pool", "no-code-of-the-users"],
)
def test_stray_context_names_the_line_that_started_the_work(last_line, site, advice, tmp_path):
    [finding] = findings_of(tmp_path, last_line)
    assert (finding["rule"], finding["site"]["line"], started_at(finding)) == ("stray-context", site, [LAST_LINE])
    assert advice in finding["hint"]


def test_both_rules_advise_selecting_the_device_in_the_thread(tmp_path):
    findings = findings_of(tmp_path, "pool.submit(add).result()")
    assert sorted(each["rule"] for each in findings) == ["stray-context", "tensor-device-mismatch"]
    for finding in findings:
        assert started_at(finding) == [LAST_LINE] and "set_device" in finding["hint"].splitlines()[0]
    selecting = START.replace("def add():\n", "def add():\n    torch.cuda.set_device(tokens.device)\n")
    assert not findings_of(tmp_path, "pool.submit(add).result()", selecting)


def test_hiding_the_other_gpus_cures_a_thread_of_a_library(tmp_path):
    hiding = 'os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["LOCAL_RANK"]'
    start = START.replace('torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))', hiding)
    assert not findings_of(tmp_path, "pool.submit(torch.cuda.synchronize).result()", start)
