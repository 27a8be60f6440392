"""The pytest plugin of a provoked run. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import os
from typing import Any, Generator

import pytest

from . import callers, progress

_OWN_FAILURE = "under --provoke, only devguard's findings fail a test"

if progress.MODE:
    # In front of pytest's own finder, and before the first conftest.py.
    callers.TestCodeFinder(".", ("conftest.",))


def pytest_configure(config: Any) -> None:
    others = [name for name in os.environ.pop("PYTEST_PLUGINS", "").split(",") if name not in ("", __name__)]
    os.environ.update({"PYTEST_PLUGINS": ",".join(others)} if others else {})
    if progress.MODE:
        config.option.continue_on_collection_errors = True


def pytest_collectstart(collector: Any) -> None:
    # A file that is collected for its doctests is the library's.
    if type(collector) is pytest.Module:
        callers.expect(str(getattr(collector, "path", None) or collector.fspath))


def pytest_collectreport(report: Any) -> None:
    if report.failed and progress.MODE:
        progress.log_gap("Some tests could not be collected. pytest's own summary names them.")


@pytest.hookimpl(trylast=True)  # type: ignore[untyped-decorator]
def pytest_collection_modifyitems(items: list[Any]) -> None:
    if progress.CHOSEN_TESTS:
        items[:] = [item for item in items if item.nodeid in progress.CHOSEN_TESTS]
    tests = [item for item in items if isinstance(item, pytest.Function) and progress.MODE]
    classes = {test.cls for test in tests if test.cls}
    modules = {test.module.__name__ for test in tests}
    callers.adopt([*modules, *(name for each in classes for name in callers.modules_of(each))])


@pytest.hookimpl(tryfirst=True)  # type: ignore[untyped-decorator]
def pytest_fixture_setup(fixturedef: Any) -> None:
    if progress.MODE:
        callers.adopt([getattr(fixturedef.func, "__module__", None) or ""])


@pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
def pytest_runtest_protocol(item: Any) -> Generator[None, Any, None]:
    progress.start_test(["-m", "pytest", item.config.cwd_relative_nodeid(item.nodeid)])
    yield
    progress.end_test()


@pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
def pytest_runtest_logreport(report: Any) -> Generator[None, Any, None]:
    # xdist's controller runs no test, and what it hears of a worker's crash has to stand.
    is_own_failure = report.failed and not getattr(report, "has_devguard_finding", False)
    if progress.MODE and progress.current.command is None and is_own_failure:
        progress.log_gap("A process crashed while it ran a test. pytest's own summary names that test.")
    elif progress.MODE and progress.current.command is not None:
        progress.current.was_skipped |= report.skipped and not hasattr(report, "wasxfail")
        if is_own_failure:
            progress.current.has_failed = True
            report.outcome, report.wasxfail = "skipped", _OWN_FAILURE
    yield
