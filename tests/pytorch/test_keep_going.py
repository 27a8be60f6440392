"""--keep-going, and the options that make a run short."""

import re
import textwrap

import pytest
from case_files import cases_in, check_case
from harness import DEVGUARD, run
from pytorch.forked import PROGRAMS, run_forked

START = "import torch\nfrom torch import nn\nx = torch.ones(2, 3, device='cuda')\n"


def run_code(folder, code, shim_options=("--keep-going",), **settings):
    """The code's first line is line 4."""
    program = folder / "job.py"
    program.write_text(START + textwrap.dedent(code).lstrip("\n"))
    return run_forked(folder, program, shim_options=shim_options, **settings)


def lines_and_counts(result):
    return [(finding["site"]["line"], finding["count"]) for finding in result.findings]


def test_repairs_give_the_values_of_the_correct_program(tmp_path):
    result = run_forked(tmp_path, PROGRAMS / "repaired_calls.py", values="cpu", shim_options=("--keep-going",))
    assert (result.status, result.stdout) == (66, "24 kinds agree\n"), result.stderr
    assert set(result.rules) == {"tensor-device-mismatch"}


@pytest.mark.parametrize("case", cases_in("one-run"), ids=lambda path: path.stem)
def test_case(case, tmp_path):
    check_case(case, tmp_path, values="cpu")


def test_sites_with_one_cause_are_one_finding(tmp_path):
    code = """
        scale = torch.ones(3)
        y = x * scale
        z = y + scale * 2
        model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
        model(z)
    """
    result = run_code(tmp_path, code)
    assert lines_and_counts(result) == [(5, 2), (8, 2)], result.stderr
    assert [place["site"]["line"] for place in result.findings[0]["related"] if "same cause" in place["label"]] == [6]
    assert "job.py:6: add" not in result.stderr


def test_two_bugs_on_a_line_are_two_findings(tmp_path):
    code = """
        first = torch.ones(3)
        second = torch.ones(3)
        for _ in range(20):
            x * first + second
    """
    result = run_code(tmp_path, code)
    assert [(finding["culprit"]["name"], finding["count"]) for finding in result.findings] == [
        ("first", 20),
        ("second", 20),
    ], result.stderr


def test_each_replica_is_repaired_onto_its_own_gpu(tmp_path):
    code = """
        class Shift(nn.Linear):
            def forward(self, x):
                shifted = super().forward(x) + torch.ones(3)
                assert shifted.device == x.device
                return shifted
        nn.DataParallel(Shift(3, 3).cuda())(x)
    """
    result = run_code(tmp_path, code)
    assert (result.status, lines_and_counts(result)) == (66, [(6, 2)]), result.stderr


def test_a_mismatch_that_the_program_handles_is_still_raised(tmp_path):
    code = """
        import unittest
        try:
            x + torch.ones(3)
        except RuntimeError:
            print("handled")
        with unittest.TestCase().assertRaises(RuntimeError):
            x - torch.ones(3)
        try:
            x * torch.ones(3)
        except RuntimeError as error:
            if "out of memory" not in str(error):
                raise
    """
    result = run_code(tmp_path, code)
    assert (result.stdout, lines_and_counts(result)) == ("handled\n", [(12, 1)]), result.stderr


def test_other_ways_of_handling_are_left_to_the_program_too(tmp_path):
    code = """
        import contextlib
        ERRORS = (RuntimeError, TypeError)
        @contextlib.contextmanager
        def tolerant():
            try:
                yield
            except ERRORS:
                print("tolerated")
        with tolerant():
            x.numpy()
        scale = torch.ones(3)
        for attempt in range(2):
            try:
                x * scale
            except RuntimeError:
                if attempt:
                    raise
                scale = scale.cuda()
    """
    result = run_code(tmp_path, code)
    assert (result.status, result.stdout, result.findings) == (0, "tolerated\n", []), result.stderr
    assert "what the program itself catches, as it does at job.py:18" in result.stderr


def test_the_error_behind_a_mismatch_is_raised_as_in_the_correct_program(tmp_path):
    result = run_code(tmp_path, "x @ torch.ones(3, 2)\ntorch.cat([x, torch.ones(2, 3)]).view(5)")
    assert (result.status, len(result.findings)) == (1, 2) and "shape '[5]' is invalid" in result.stderr


def test_summary_says_where_an_unrepaired_call_ended_the_run(tmp_path):
    result = run_code(tmp_path, "x + torch.ones(3)\ntorch.ones(3, device='meta').cuda()\nprint('went on')")
    assert (result.status, result.stdout, len(result.findings)) == (1, "", 2), result.stderr
    assert "could not repair the call at job.py:5, so the run ended there" in result.stderr.partition("summary:")[2]
    assert "--keep-going goes past" not in result.stderr


def test_a_call_under_the_jit_tracer_is_not_repaired(tmp_path):
    result = run_code(tmp_path, "from torch.jit._trace import trace\ntrace(lambda y: (y + torch.ones(3)) * 2, x)")
    assert (result.status, lines_and_counts(result)) == (1, [(5, 1)]), result.stderr
    assert "could not repair the call at job.py:5" in result.stderr


def test_a_debugger_sees_a_repaired_program_go_on(tmp_path):
    code = """
        import sys
        def follow(frame, event, argument):
            return (frame.f_locals, follow)[1]
        sys.settrace(follow), sys.setprofile(follow)
        print((lambda: x + torch.ones(3))().device, sys.gettrace() is follow)
    """
    result = run_code(tmp_path, code)
    assert (result.status, result.stdout) == (66, "cuda:0 True\n"), result.stderr


def test_it_is_off_unless_asked_for_and_then_mentioned_once(tmp_path):
    result = run_code(tmp_path, "x + torch.ones(3)\nprint('went on')", shim_options=())
    assert (result.status, result.stdout, result.stderr.count("--keep-going")) == (1, "", 1)


def test_halt_contradicts_it():
    result = run(DEVGUARD, "--halt", "--keep-going", "true")
    assert result.status == 2 and "give one of them" in result.stderr


def test_batches_ends_every_kind_of_pass_and_the_summary_says_so(tmp_path):
    code = """
        from torch.utils.data import DataLoader, IterableDataset
        class Endless(IterableDataset):
            def __iter__(self):
                while True:
                    yield 1
        workers = DataLoader(range(100), batch_size=4, shuffle=True, num_workers=1, persistent_workers=True,
                             multiprocessing_context="fork")
        loaders = [workers, workers, DataLoader(Endless()), DataLoader(range(9), batch_size=None), DataLoader([1])]
        print([sum(1 for _ in loader) for loader in loaders], len(workers))
    """
    result = run_code(tmp_path, code, shim_options=("--batches", "2"))
    assert (result.status, result.stdout) == (0, "[2, 2, 2, 2, 1] 25\n"), result.stderr
    assert re.search(r"no findings in the part that ran\..*ended after batch 2", result.stderr, re.DOTALL)
    assert result.report["cut_short"]


def test_a_cause_that_breaks_many_layers_is_diagnosed_once(tmp_path):
    code = """
        import sys
        def scaled(x, scale):
            return x * scale
        scales = [torch.ones(3) for _ in range(3)]
        scaled(x, scales[0])
        explainer = sys.modules["_devguard.errors.explain"]
        explain = explainer.explain
        explainer.explain = lambda *given: print("diagnosed") or explain(*given)
        scaled(x, scales[1])
        scaled(x, scales[2])
        stray = torch.ones(3)
        scaled(x, stray)
    """
    result = run_code(tmp_path, code)
    assert result.stdout == "diagnosed\n", result.stderr
    assert [(each["culprit"]["origin"]["line"], each["count"]) for each in result.findings] == [(7, 3), (14, 1)]
