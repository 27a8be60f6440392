"""--provoke split, with the real accelerate."""

import os

from harness import run
from provoke.provoking import PYTEST, copy_project, marked_lines, provoke


def test_each_cut_shows_its_own_line_and_the_patch_cures_them(tmp_path):
    project = copy_project(tmp_path)
    env = {"PYTHONPATH": os.environ["DEVGUARD_TEST_ACCELERATE"]}
    result = provoke(project, "split", *PYTEST, "split_suite.py", options=["--patch", "fix.patch"], env=env)
    assert sorted(("nets.py", each["site"]["line"]) for each in result.findings) == marked_lines("split", "nets.py")
    assert "3 passed" in result.stdout and result.report["provoked"]["reached_gpu"] == 2
    assert "starts at `blocks.1`" in result.findings[0]["details"][-2]
    assert run("git", "apply", "fix.patch", cwd=project).status == 0
    assert provoke(project, "split", *PYTEST, "split_suite.py", env=env).status == 0
    assert run(*PYTEST, "split_suite.py", cwd=project).status == 0
