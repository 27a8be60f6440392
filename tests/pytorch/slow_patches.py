"""Every faulty case under --simulate --patch, with its real trial."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from case_files import command_of
from harness import PYTHON, simulate
from pytorch.patching import FAULTY, apply_patch, assert_cured_everywhere
from pytorch.test_trial import HEAD, tried


@pytest.fixture(scope="module")
def patched(tmp_path_factory, request):
    """For each case that was selected: its patched copy, its diff and its run."""
    cases = [item.callspec.params["case"] for item in request.session.items if hasattr(item, "callspec")]

    def patch(case, folder):
        copy = folder / case.name
        shutil.copy(case, copy)
        options = ["--keep-going", "--patch", "fixes.diff", "--source-root", folder]
        result = simulate(folder, *command_of(copy, folder), values="cpu", options=options)
        return copy, apply_patch(folder), result

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(zip(cases, pool.map(patch, cases, [tmp_path_factory.mktemp(case.stem) for case in cases])))


@pytest.mark.parametrize("case", FAULTY, ids=lambda path: path.stem)
def test_patch_cures_the_case_everywhere(case, patched):
    copy, diff, result = patched[case]
    assert diff or "No hunk for" in result.stderr, result.stderr
    if diff:
        assert_cured_everywhere(case, copy, diff)


def test_most_cases_get_a_patch(patched):
    without = {
        case.stem: result.stderr.rpartition("No hunk for ")[2].partition("\n")[0]
        for case, (_, diff, result) in patched.items()
        if not diff
    }
    print(f"{len(patched) - len(without)} of {len(patched)} cases get a patch", *without.items(), sep="\n")
    assert len(without) <= 0.3 * len(patched)


def test_nested_sums_go_to_the_gpu_of_their_terms(tmp_path):
    code = """def mean_loss(groups):
    loss = torch.tensor(0.0)
    for group in groups:
        part = torch.tensor(0.0)
        for row in group:
            part += row.sum()
        loss += part / len(group)
    return loss
print(mean_loss([torch.ones(2, 3, device=device)]).item())
"""
    result, patched = tried(tmp_path, code, "--keep-going")
    assert patched == code.replace("part +=", "part = part +").replace("loss +=", "loss = loss +"), result.stderr


def test_a_seeded_draw_stays_on_its_generators_device(tmp_path):
    code = """def noise(device):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(3, generator=generator).to(device=device)
torch.set_default_device(device)
print(noise(device).tolist())
"""
    result, patched = tried(tmp_path, code, "--keep-going")
    assert patched == code.replace("=generator)", "=generator, device=generator.device)"), result.stderr


def test_a_trial_settles_a_toss_up(tmp_path):
    code = """first, second = ("cuda:0", "cuda:1") if device == "cuda" else (device, device)
left, right = torch.ones(2).to(first), torch.ones(2).to(second)
print((left * right).tolist())
"""
    result, patched = tried(tmp_path, code, "--keep-going")
    assert "culprit" not in result.findings[0] and "right.to(left.device)" in patched, result.stderr


def test_a_library_is_mended_when_its_caller_is_outside_the_source_root(tmp_path):
    library = """import torch
class Shift(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.ones(2))
    def forward(self, x):
        return x - self.mean
"""
    (root := tmp_path / "source").mkdir()
    (root / "library.py").write_text(library)
    code = "from source import library\nshift = library.Shift()\nprint(shift(torch.ones(2, device=device)).tolist())\n"
    (tmp_path / "job.py").write_text(HEAD + code)
    options = ["--patch", root / "fixes.diff", "--source-root", root]
    result = simulate(tmp_path, PYTHON, "job.py", values="cpu", options=options)
    assert "+        return x - self.mean.to(x.device)" in apply_patch(root), result.stderr


def test_a_result_that_a_fix_brings_to_the_gpu_is_copied_for_numpy(tmp_path):
    code = """def solve(state, step):
    result = torch.empty_like(state)
    result += step
    return result * 2
loss = solve(torch.ones(2), torch.ones(2, device=device))
print(loss.numpy())
"""
    result, patched = tried(tmp_path, code, "--keep-going")
    assert "solve(torch.ones(2, device=device)," in patched and "loss.cpu().numpy()" in patched, result.stderr


def test_a_fix_that_breaks_its_own_line_in_another_way_gives_way(tmp_path):
    code = """generator, x = torch.Generator().manual_seed(0), torch.ones(1, device=device)
print((x + torch.multinomial(torch.ones(3), 1, generator=generator)).tolist())
"""
    result, patched = tried(tmp_path, code, "--keep-going")
    assert patched == code.replace("=generator)", "=generator).to(x.device)"), result.stderr
    assert len(result.findings) == 1


def test_items_of_a_table_on_the_cpu_are_updated_there(tmp_path):
    code = """def count(counts, labels, weights):
    counts[labels] += weights
counts = torch.zeros(3)
count(counts, torch.tensor([0, 2], device=device), torch.ones(2, device=device))
print(counts.numpy())
"""
    result, patched = tried(tmp_path, code, "--keep-going")
    assert "counts[labels.to(counts.device)] += weights.to(counts.device)" in patched, result.stderr
