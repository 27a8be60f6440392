"""The programs in tests/cases/pytorch: what is reported, that its fix works, and that spelling changes nothing.

Besides the comments that case_files.py reads, a program may have:

    avoid: REGEX that the hint may not match
    remedy: the operation of one of the finding's fixes. They come in the finding's order, from its first
    fix: OLD => NEW, for each edit that applies the remedy above it. {device} and {subject} are the fix's
"""

import functools
import re
import tempfile

import pytest
from case_files import assert_as_expected, cases_in, expectations, sample_of
from harness import DEVGUARD, ROOT, run
from pytorch.forked import PROGRAMS, run_forked
from pytorch.package import SOURCE
from pytorch.respelling import SUFFIX, rename, respell, with_old_names

CASES = cases_in("pytorch")
# TorchScript compiles the source, and takes neither ** nor a helper that it cannot script.
RESPELLABLE = [case for case in CASES if "ORIGIN" in case.read_text() and "torch.jit" not in case.read_text()]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda path: path.stem)


@functools.lru_cache(maxsize=None)
def run_of(case, values="none"):
    with tempfile.TemporaryDirectory() as folder:
        return run_forked(folder, case, values=values)


def finding_of(result):
    return min(result.findings, key=lambda finding: finding["severity"] != "error")


@pytest.mark.parametrize(
    ("case", "values"),
    [*((case, "none") for case in CASES), *((case, "cpu") for case in sample_of(CASES, 8))],
    ids=lambda part: getattr(part, "stem", part),
)
def test_case(case, values):
    result, wanted = run_of(case, values), expectations(case)
    assert_as_expected(case, result)
    assert len([finding for finding in result.report["findings"] if finding["rule"] == "tensor-device-mismatch"]) <= 1
    if "avoid" in wanted:
        finding = finding_of(result)
        assert not re.search(wanted["avoid"], "\n".join([finding["message"], finding["hint"]])), finding["hint"]


def remedies_of(case):
    """Each operation, with its edits."""
    blocks = re.findall(r"^# remedy: ([\w-]+)\n((?:# fix: .*\n)+)", case.read_text(), re.MULTILINE)
    return [(operation, re.findall(r"# fix: (.*?) => ?(.*)", edits)) for operation, edits in blocks]


def corrected(case, edits, fields):
    header, code = re.fullmatch(r"((?:#.*\n)+)((?s:.*))", case.read_text()).groups()
    for old, new in edits:
        old = old.replace("\\n", "\n")
        assert code.count(old) == 1, old
        code = code.replace(old, re.sub(r"\{(device|subject)\}", lambda field: fields[field[1]], new))
    return header + code


@pytest.mark.parametrize(
    ("case", "index"),
    [pytest.param(case, at, id=f"{case.stem}-{at}") for case in CASES for at in range(len(remedies_of(case)))],
)
def test_remedy_gives_the_values_of_a_cpu_run(case, index, tmp_path):
    finding, remedies = finding_of(run_of(case, "none")), remedies_of(case)
    hint, offered = finding["hint"], iter(finding["fixes"])
    assert finding["fixes"][0]["operation"] == remedies[0][0], hint
    fixes = [next((fix for fix in offered if fix["operation"] == operation), None) for operation, _ in remedies]
    assert fixes[index] and fixes[index]["text"].lower() in hint.lower(), hint
    copy = tmp_path / case.name
    copy.write_text(corrected(case, remedies[index][1], fixes[index]))
    ranks = expectations(case).get("ranks")
    result = run_forked(tmp_path, PROGRAMS / "compare_with_cpu.py", case, copy, values="cpu", ranks=ranks)
    assert result.status == 0 and not result.findings, f"{hint}\n{result.stderr}"
    assert re.search(r"[1-9]\d* values agree", result.stdout)


def test_every_cause_has_a_case_and_a_page():
    text = "".join(path.read_text() for path in SOURCE.rglob("*.py"))
    causes = set(re.findall(r'@(?:cause|explains)\("([a-z-]+)"', text))
    assert causes == {expectations(case).get("cause") for case in CASES} - {None}
    for cause in causes:
        assert f"| `{cause}` |" in (ROOT / "docs/reference/rules.md").read_text()
        assert "\nFix: " in run(DEVGUARD, "rules", cause).stdout, cause


def diagnosis_of(result):
    finding = finding_of(result)
    culprit = finding.get("culprit", {})
    # A temporary is named by its source, which has changed.
    name = culprit.get("name", "").replace(SUFFIX, "") if "(" not in culprit.get("name", "") else ""
    first = [fix["operation"] for fix in finding.get("fixes", [])[:1]]
    return name, culprit.get("device"), culprit.get("origin", {}).get("line"), finding.get("cause"), first


@each(sample_of(RESPELLABLE, 4))
def test_spelling_changes_neither_culprit_nor_cause(case, tmp_path):
    respelled = run_forked(tmp_path, respell(case, tmp_path))
    assert respelled.findings, respelled.stderr
    assert diagnosis_of(respelled) == diagnosis_of(run_of(case, "none")), respelled.stderr


def advice_of(result):
    finding = finding_of(result)
    fixes = finding.get("fixes", [])
    offered = [(fix["operation"], fix["trust"], *(edit["text"] for edit in fix.get("edits", []))) for fix in fixes]
    parts = [finding.get("cause", ""), finding.get("culprit", {}).get("name", ""), finding["hint"], *sum(offered, ())]
    return list(map(with_old_names, parts))


@each(sample_of(RESPELLABLE, 4))
def test_names_of_variables_change_no_advice(case, tmp_path):
    renamed = run_forked(tmp_path, rename(case, tmp_path))
    assert renamed.findings, renamed.stderr
    assert advice_of(renamed) == advice_of(run_of(case, "none"))
