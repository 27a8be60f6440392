"""--patch with no trial: the edits that are safe by construction. slow_patches.py tries the others."""

import json
import shutil

import pytest
from case_files import sample_of
from harness import DEVGUARD, run
from pytorch.forked import run_forked
from pytorch.patching import FAULTY, apply_patch, assert_cured_everywhere


def patched(folder, program, *options):
    """Runs the program, and applies the patch that `report` then writes."""
    result = run_forked(folder, program, shim_options=("--keep-going",))
    options = ["--patch", "fixes.diff", "--source-root", folder, *options]
    result.stderr += run(DEVGUARD, "report", "report.json", *options, cwd=folder).stdout
    return result, apply_patch(folder)


@pytest.mark.parametrize("case", sample_of(FAULTY, 4), ids=lambda path: path.stem)
def test_safe_edits_cure_the_case_everywhere(case, tmp_path):
    copy = tmp_path / case.name
    shutil.copy(case, copy)
    result, diff = patched(tmp_path, copy)
    assert result.findings and ("has untested edits" if diff else "No hunk for") in result.stderr, result.stderr
    assert bool(diff) == any(fix["trust"] == "safe" for each in result.findings for fix in each.get("fixes", []))
    if diff and "No hunk for" not in result.stderr:
        assert_cured_everywhere(case, copy, diff)


BEFORE = """import torch as pt  # é
device = pt.device("cuda")
x = pt.ones(3, device=device)
if x.ndim:
\tscale = pt.tensor(
\t\t[1.0, 2.0, 3.0],  # (weights)
\t)
\tfor y in pt.utils.data.DataLoader([pt.ones(3)]):
\t\tprint(len("é"), (x * scale + y).shape)
x.numpy()"""
AFTER = (
    BEFORE.replace("3.0],", "3.0], device=x.device,")
    .replace("+ y", "+ y.to(x.device)")
    .replace("x.numpy", "x.cpu().numpy")
)


def saved(text):
    return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()


def with_sarif_fixes(text, sarif):
    lines = text.split("\n")
    changes = [change for result in sarif["runs"][0]["results"] for change in result["fixes"][0]["artifactChanges"]]
    replacements = [replacement for change in changes for replacement in change["replacements"]]
    for replacement in sorted(replacements, key=lambda each: list(each["deletedRegion"].values()), reverse=True):
        line, start, _, end = replacement["deletedRegion"].values()
        new = replacement["insertedContent"]["text"].replace("\r", "")
        lines[line - 1] = lines[line - 1][: start - 1] + new + lines[line - 1][end - 1 :]
    return "\n".join(lines)


def test_file_keeps_its_form_and_every_format_has_the_same_edits(tmp_path):
    program = tmp_path / "my job.py"
    program.write_bytes(saved(BEFORE))
    _, diff = patched(tmp_path, program, "--sarif", "out.sarif", "--html", "out.html")
    assert program.read_bytes() == saved(AFTER)
    assert with_sarif_fixes(BEFORE, json.loads((tmp_path / "out.sarif").read_text())) == AFTER
    assert '<span class="added">+x.cpu().numpy()</span>' in (tmp_path / "out.html").read_text()

    report = [DEVGUARD, "report", "report.json", "--patch", "fixes.diff", "--source-root", tmp_path]
    program.write_bytes(saved(BEFORE))
    assert run(*report, cwd=tmp_path).status == 66
    assert (tmp_path / "fixes.diff").read_bytes().decode() == diff and program.read_bytes() == saved(BEFORE)

    program.write_bytes(saved("# A new line.\n" + BEFORE))
    assert run(*report, cwd=tmp_path).stdout.count("its lines have changed") == 3
    assert (tmp_path / "fixes.diff").read_bytes() == b""


def test_no_hunk_where_the_ranks_need_different_code(tmp_path):
    program = tmp_path / "job.py"
    program.write_text(
        "# ranks: 2\nimport os, torch\n"
        "first, second = torch.device('cuda:0'), torch.device('cuda:1')\n"
        "scale = torch.ones(3)\n"
        "torch.ones(3, device=int(os.environ['LOCAL_RANK'])) * scale\n"
    )
    result, diff = patched(tmp_path, program)
    assert diff == "" and "No hunk for tensor-device-mismatch at job.py:5" in result.stderr


def test_patch_never_replaces_a_source(tmp_path):
    (tmp_path / "train.py").write_text("print(1)\n")
    result = run(DEVGUARD, "--patch", "train.py", "true", cwd=tmp_path)
    assert result.status == 2 and (tmp_path / "train.py").read_text() == "print(1)\n"


@pytest.mark.parametrize(
    ("code", "added"),
    [
        ("n = torch.tensor([2])\nx[0] < n\nnn.utils.rnn.pack_padded_sequence(x[:, None], n)", "x[0] < n.to("),
        ("a = numpy.ones(2)\nt = torch.from_numpy(a)\na[:] = 5\nx * t", "x * t.to(x.device)"),
        ("net = nn.Linear(2, 2)\nnet(torch.ones(4, 2))\nx * net.weight", ""),
        ("x + torch.randn(2)", "torch.randn(2).to(x.device)"),
        ("g = torch.Generator()\ntorch.randn_like(x, generator=g)", "device=g.device).to(x.device)"),
        ("parts = {'a': [x]}\nparts['a'][0][:1].exp() * torch.ones(2)", "device=parts['a'][0].device"),
        ("x.clamp_(min=torch.zeros(1)[0], max=torch.ones(1)[0])", "max=torch.ones(1)[0].to(x.device)"),
        ("def f(x, on):; t = torch.ones(2); if on: return x * t\nf(x, True)", "x * t.to(x.device)"),
        ("def f(x, off):; t = torch.ones(2); if off: x = x.cpu(); return x * t\nf(x, False)", "t.to(x.device)"),
        ("def f(x=None):; t = torch.ones(2); if x is not None:;     return t * x\nf(x)", "t.to(x.device) * x"),
        ("def f(x, scale=1.0):; return x * scale\nf(x, torch.ones(2))", ""),
        ("def f(t):; return t[x.long()]\nf(torch.ones(2))", ""),
        ("numpy.random.shuffle(x.numpy())", ""),
    ],
    ids=[
        "needed_on_cpu",
        "array_refilled",
        "module_ran_on_cpu",
        "seeded_numbers",
        "generator",
        "through_items_and_slices",
        "two_scalars",
        "origin_serves_another_path",
        "other_operand_may_move",
        "optional_argument",
        "may_be_a_number",
        "index_may_be_on_the_cpu",
        "written_through_numpy",
    ],
)
def test_safe_edit_fits_the_paths_not_taken(code, added, tmp_path):
    program = tmp_path / "job.py"
    program.write_text(
        f"import numpy, torch\nfrom torch import nn\nx = torch.ones(2, 2).cuda()\n{code}\n".replace("; ", "\n        ")
    )
    result, diff = patched(tmp_path, program)
    assert result.findings and added in diff and bool(diff) == bool(added), diff + result.stderr
    assert not diff or run_forked(tmp_path, program).status == 0, diff
