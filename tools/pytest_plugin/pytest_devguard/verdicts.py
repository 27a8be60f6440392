"""Fails each test that devguard has a finding for, and puts the explanation into its report."""

from __future__ import annotations

import os
import sys
from typing import Any, Generator

import pytest

from .judge import Judge


def _conclude_what_is_open(call: Any, has_failed: bool) -> None:
    """These findings would otherwise be decided later, or at exit, when the test can no longer fail."""
    explainer = sys.modules.get("_devguard.native")
    if has_failed and call.excinfo and explainer:
        explainer.call_entry("test_failed", call.excinfo.value)
    if call.when != "call":
        return
    # The shim settles its own when it sees the teardown begin. A subtest's report comes while its test goes on.
    test = os.environ.get("PYTEST_CURRENT_TEST", "")
    os.putenv("PYTEST_CURRENT_TEST", test.rpartition(" (")[0] + " (teardown)")
    os.putenv("PYTEST_CURRENT_TEST", test)


def _add_to_failure(report: Any, text: str) -> None:
    if hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("devguard", text)
    else:
        report.longrepr = f"{report.longrepr}\n\n{text}"


def _fail(report: Any, text: str) -> None:
    report.has_devguard_finding = True  # Under --provoke, no other failure counts.
    if report.failed:
        _add_to_failure(report, text)
    elif not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", text
    elif report.passed:
        report.outcome, report.longrepr = "skipped", text  # The expected failure has come after all.


def _mark_inconclusive(item: Any, report: Any, text: str) -> None:
    # pytest's JUnit file takes a test's properties from the report of its teardown.
    for properties in (item.user_properties, report.user_properties):
        properties.append(("devguard", text))
    if report.failed:
        _add_to_failure(report, text)
    else:
        report.sections.append(("devguard", text))


class Verdicts:
    def __init__(self) -> None:
        self._judge: Judge | None = None

    # Only in a process that runs tests, which xdist's controller does not.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
    def pytest_runtest_protocol(self) -> Generator[None, Any, None]:
        self._judge = self._judge or Judge()
        yield
        self._judge.announce("")

    # A plugin that runs a test again does so inside one protocol.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
    def pytest_runtest_setup(self, item: Any) -> Generator[None, Any, None]:
        if self._judge:
            self._judge.announce(item.nodeid)
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if not self._judge:
            return
        _conclude_what_is_open(call, report.failed)
        accepted = [str(rule) for marker in item.iter_markers("devguard_expect") for rule in marker.args]
        answer = self._judge.ask(item.nodeid, accepted, hasattr(report, "wasxfail"))
        if answer.findings:
            _fail(report, answer.findings)
        if answer.inconclusive:
            _mark_inconclusive(item, report, answer.inconclusive)

    def pytest_unconfigure(self) -> None:
        if self._judge:
            self._judge.close()
