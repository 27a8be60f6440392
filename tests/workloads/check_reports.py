"""Programs that are modelled on public bug reports: is each explained, and does its first advice work?

Each ends by asserting what it has placed on purpose. Its `fix:` comment is a right answer. Where the first advice has
no edit, `hint:` says what that advice must be, and `fix:` follows it. scripts/test-slow reports runs this file.
"""

import functools
import re
import tempfile
from pathlib import Path

import pytest
from case_files import assert_marked, expectations
from pytorch.forked import run_forked
from workloads.catalogue import ENVIRONMENT

REPORTS = sorted((Path(__file__).parent / "reports").glob("*.py"))


def each_report(*misses):
    marks = {name: pytest.mark.xfail(strict=True, reason="a known miss") for name in misses}
    return pytest.mark.parametrize(
        "report", [pytest.param(path, id=path.stem, marks=marks.get(path.stem, ())) for path in REPORTS]
    )


@functools.lru_cache(maxsize=None)
def finding_of(report):
    with tempfile.TemporaryDirectory() as folder:
        result = run_forked(folder, report, values="cpu", env=ENVIRONMENT)
    assert result.rules == ["tensor-device-mismatch"], result.stderr
    return result.findings[0]


@each_report("clipping_offloaded_shards_needs_gloo")
def test_culprit(report):
    assert re.search(expectations(report)["culprit"], finding_of(report)["culprit"]["name"])


@each_report("batch_follows_offloaded_shards_to_the_cpu")
def test_origin(report):
    assert_marked(report, "ORIGIN", finding_of(report)["culprit"].get("origin"))


def edited(report, edits):
    lines = report.read_bytes().splitlines(keepends=True)
    for edit in sorted(edits, key=lambda edit: (edit["line"], edit["column"]), reverse=True):
        assert Path(edit["file"]) == report
        line, column = lines[edit["line"] - 1], edit["column"]
        lines[edit["line"] - 1] = line[:column] + edit["text"].encode() + line[column + edit["length"] :]
    return b"".join(lines).decode()


def answered(report):
    old, new = expectations(report)["fix"].split(" => ")
    before, _, after = report.read_text().rpartition(old)
    return before + new + after


@each_report()
def test_first_advice_works_and_keeps_the_placement(report, tmp_path):
    first = finding_of(report)["fixes"][0]
    if not first.get("edits"):
        assert re.search(expectations(report)["hint"], first["text"]), first["text"]
    copy = tmp_path / report.name
    copy.write_text(edited(report, first["edits"]) if first.get("edits") else answered(report))
    result = run_forked(tmp_path, copy, values="cpu", env=ENVIRONMENT)
    assert (result.status, result.findings) == (0, []), f"{first['text']}\n{result.stderr}"
