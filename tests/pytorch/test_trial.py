"""--simulate with --patch runs the patched job, and keeps what passes."""

import json
import signal
import subprocess

from harness import DEVGUARD, PYTHON, simulate
from pytorch.patching import apply_patch

HEAD = 'import torch\nfrom torch import nn\ndevice = "cuda" if torch.cuda.is_available() else "cpu"\n'


def tried(folder, code, *options):
    (folder / "job.py").write_text(HEAD + code)
    options = ["--patch", "fixes.diff", "--source-root", folder, *options]
    result = simulate(folder, PYTHON, "job.py", values="cpu", options=options)
    assert (folder / "job.py").read_text() == HEAD + code
    apply_patch(folder)
    return result, (folder / "job.py").read_text().removeprefix(HEAD)


def test_a_bug_behind_a_bug_is_patched_at_its_own_line_and_no_trial_writes(tmp_path):
    code = """def offsets(x):
    return torch.arange(float(x.numel()))
for batch in torch.utils.data.DataLoader(torch.ones(1, 4)):
    x = torch.ops.aten.add(torch.ones(4, device=device), batch)
    print((x * offsets(x)).sum().item())
open("out/result", "w").close()
"""
    result, patched = tried(tmp_path, code, "--allow-writes", "out")
    assert "torch.arange(float(x.numel()), device=x.device)" in patched and "fixes 2 of 2" in result.stderr, (
        result.stderr
    )
    assert [finding["site"]["line"] for finding in result.findings] == [7, 8] and not any((tmp_path / "out").iterdir())
    first = result.findings[1]["fixes"][0]
    assert (first["trust"], first["tested"]) == ("trial", ["same-gpus", "no-gpu"])
    assert result.findings[1]["hint"].startswith("Make it on the right device at job.py:5")


def test_a_fix_that_moves_the_error_gives_way_to_the_next(tmp_path):
    code = """seen = torch.zeros(2)
for y in torch.utils.data.DataLoader([0, 1]):
    scores = torch.eye(2, device=device)[:1]
    print(nn.functional.cross_entropy(scores, y).item())
    seen[y] += 1
"""
    result, patched = tried(tmp_path, code, "--keep-going")
    assert patched == code.replace("scores, y)", "scores, y.to(scores.device))"), result.stderr
    assert "the error moves to job.py:8" in result.stderr and "top of the loop" not in result.findings[0]["hint"]


def test_tensors_that_one_function_misplaces_are_mended_together_and_after_their_models(tmp_path):
    code = """def score(other, rows):
    total = torch.zeros(rows.shape[1:])
    for row in rows:
        part = torch.zeros(row.shape)
        part += row
        total += part
    return total
print(score(torch.ones(1, device=device), torch.ones(2, 3, device=device)).tolist())
"""
    result, patched = tried(tmp_path, code, "--keep-going")
    wanted = code.replace("[1:])", "[1:], device=rows.device)").replace("row.shape)", "row.shape, device=row.device)")
    assert patched == wanted and "fixes 1 of 1" in result.stderr, result.stderr
    assert "\nAlso make it on the right device at job.py:5" in result.findings[0]["hint"]


LIBRARY = """import torch
from torch import nn
def probe(function):
    return function(torch.ones(2))
class Scaled(nn.Module):
    def set_scale(self, values):
        values = torch.as_tensor(values)
        self.register_buffer("scale", values)
    def forward(self, x):
        return x * self.scale
def head_for(x):
    head = nn.Linear(x.numel(), 1)
    return head
"""


def test_a_library_is_mended_only_in_ways_that_suit_its_other_callers(tmp_path):
    (tmp_path / "library.py").write_text(LIBRARY)
    code = """import library
x = torch.ones(2, device=device)
library.probe(nn.PReLU().to(device))
model = nn.Sequential(library.Scaled(), nn.PReLU().to(device))
model[0].set_scale([1.0, 2.0])
model.head = library.head_for(x)
model(x)
"""
    result, _ = tried(tmp_path, code, "--keep-going")
    wanted = LIBRARY.replace("* self.scale", "* self.scale.to(x.device)").replace(", 1)", ", 1).to(x.device)")
    assert (tmp_path / "library.py").read_text() == wanted and "fixes 2 of 3" in result.stderr, result.stderr
    assert "function.weight.device" in result.findings[0]["hint"]


def test_a_fix_that_changes_values_is_not_written(tmp_path):
    code = """torch.manual_seed(0)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(2, 2)
        self.rest = [nn.Linear(2, 2)]
net = Net().to(device)
net.rest[0](net.first(torch.ones(2, device=device)))
torch.save(net.state_dict(), "net.pt")
"""
    result, patched = tried(tmp_path, code, "--keep-going")
    assert patched == code and "saved as ['rest.0.bias'] changes" in result.stderr, result.stderr
    assert "nn.ModuleList" in result.findings[0]["hint"]


def test_values_that_differ_from_run_to_run_are_not_compared(tmp_path):
    code = "x = torch.ones(3, device=device)\ntorch.seed()\nprint((x * torch.rand(3)).tolist())\n"
    result, patched = tried(tmp_path, code, "--keep-going")
    assert ".to(x.device)" in patched and "the job is not repeatable" in result.stderr, result.stderr


def test_ctrl_c_keeps_the_safe_edits(tmp_path):
    code = "x = torch.ones(3, device=device)\nx * torch.ones(3)\n__import__('time').sleep(600)\n"
    (tmp_path / "job.py").write_text(HEAD + code)
    command = [DEVGUARD, "--simulate", "2", "--patch", "fixes.diff", "--json", "r.json", PYTHON, "job.py"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as devguard:
        assert any("running the patched job" in line for line in devguard.stderr)
        devguard.send_signal(signal.SIGINT)
        assert "has untested edits for 1 of 1" in devguard.stderr.read()
    assert devguard.returncode == -signal.SIGINT and "device=x.device" in (tmp_path / "fixes.diff").read_text()
    assert "tested" not in json.loads((tmp_path / "r.json").read_text())["findings"][0]["fixes"][0]


def test_a_job_that_needs_its_input_is_not_called_cured(tmp_path):
    code = "for line in __import__('sys').stdin:\n    x = torch.ones(3, device=device)\n    x * torch.ones(3)\n"
    (tmp_path / "job.py").write_text(HEAD + code)
    command = [DEVGUARD, "--simulate", "2", "--patch", "fixes.diff", PYTHON, "job.py"]
    summary = subprocess.run(command, cwd=tmp_path, input="one\n", capture_output=True, text=True).stderr
    assert "takes another course" in summary and "has untested edits for 1 of 1" in summary, summary
