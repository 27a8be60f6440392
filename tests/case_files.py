"""Runs the programs under tests/cases, whose comments say what devguard must report.

    expect: SEVERITY RULE | nothing     also: RULE that may appear too     count: N     exit: N
    message: / hint: / culprit: REGEX   link: nvcc flags     ranks: N      env: A=1 B=2    options: devguard's
    gpus: N, if one is not enough       hmm: what to expect where the GPU can read pageable memory
    findings: N, if there are several   patch: cures            cause: its id

A line that ends in SITE or ORIGIN is an accepted value of `site` or `culprit.origin`. A .cu file beside a .py of the
same name is built as a library and given as its argument.
"""

import os
import re

from harness import PYTHON, ROOT, nvcc, simulate, torchrun

KEYS = (
    "expect also count exit message hint culprit cause link ranks env options gpus hmm findings patch avoid remedy fix"
)
MARKERS = ("SITE", "ORIGIN")


def expectations(path):
    """A misspelled key or marker would check nothing, so it is refused."""
    text = path.read_text()
    wanted = dict(re.findall(r"^(?:#|//) ([a-z]+): (.*)$", text, re.MULTILINE))
    markers = re.findall(r"\S +(?:#|//) ([A-Z]{3,}(?: [A-Z]{3,})*)$", text, re.MULTILINE)
    unknown = {*wanted} - {*KEYS.split()} | {*" ".join(markers).split()} - {*MARKERS}
    if unknown:
        raise ValueError(f"{path.name}: unknown key or marker: {', '.join(sorted(unknown))}")
    return wanted


def gpus_needed(path):
    return int(expectations(path).get("gpus", 1))


def cases_in(folder):
    files = sorted((ROOT / "tests/cases" / folder).iterdir())
    return [path for path in files if path.suffix in (".py", ".cu") and "expect" in expectations(path)]


def sample_of(items, step):
    """Every `step`th, to keep scripts/test short. `scripts/test-slow cases` takes them all."""
    return list(items)[:: 1 if os.environ.get("DEVGUARD_TEST_ALL_CASES") else step]


def command_of(path, scratch, prebuilt=None):
    """`prebuilt` is the case's program or library, if it need not be compiled."""
    wanted = expectations(path)
    if path.suffix == ".cu":
        return [prebuilt or nvcc(path, scratch / "program", *wanted.get("link", "").split())]
    words = [*(torchrun(wanted["ranks"]) if "ranks" in wanted else [PYTHON]), path]
    if (library := path.with_suffix(".cu")).exists():
        words.append(prebuilt or nvcc(library, scratch / "extension.so", "-shared", "-Xcompiler", "-fPIC"))
    return words


def settings_of(path):
    """devguard's options, and the environment."""
    wanted = expectations(path)
    return wanted.get("options", "").split(), dict(pair.split("=", 1) for pair in wanted.get("env", "").split())


def expected_status(wanted):
    return int(wanted.get("exit", 66 if wanted["expect"].startswith("error") else 0))


def assert_marked(path, marker, place):
    marked = [number for number, line in enumerate(path.read_text().splitlines(), 1) if line.endswith(f" {marker}")]
    if marked:
        assert place and place["file"].endswith(path.name) and place["line"] in marked, (marker, place, marked)


def assert_as_expected(path, result, hmm=False):
    wanted = expectations(path)
    if hmm and "hmm" in wanted:
        wanted = {"expect": wanted["hmm"]}
    severity, _, rule = wanted["expect"].partition(" ")
    findings = result.report["findings"] if severity == "note" else result.findings
    findings = [finding for finding in findings if finding["rule"] != wanted.get("also")]
    expected = [(severity, rule)] * int(wanted.get("findings", 1)) if rule else []
    assert [(finding["severity"], finding["rule"]) for finding in findings] == expected, result.stderr
    assert result.status == expected_status(wanted), result.stderr
    if not rule:
        assert result.report["checked"]["launches"] > 0, result.stderr
        return
    finding, culprit = findings[0], findings[0].get("culprit", {})
    assert finding["stack"] and finding["hint"], finding
    for each in findings:
        assert_marked(path, "SITE", each.get("site"))
    assert_marked(path, "ORIGIN", culprit.get("origin"))
    for key, text in (("message", finding["message"]), ("hint", finding["hint"]), ("culprit", culprit.get("name", ""))):
        assert re.search(wanted.get(key, ""), text), (key, text)
    assert finding.get("cause") == wanted.get("cause", finding.get("cause")), finding.get("cause")
    assert finding["count"] == int(wanted.get("count", finding["count"]))


def check_case(path, scratch, values="none"):
    options, env = settings_of(path)
    devices = max(2, int(expectations(path).get("ranks", 2)))
    result = simulate(scratch, *command_of(path, scratch), devices=devices, values=values, options=options, env=env)
    assert_as_expected(path, result)
    return result
