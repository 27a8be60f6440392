"""Follows unittest's own runner. Its TestCase classes under pytest are left to that plugin."""

from __future__ import annotations

import functools
import os
import sys
import unittest
from typing import Any, Callable, Iterator

from . import callers, progress


def _around(owner: type, name: str, wrapper: Callable[..., object]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(*arguments: object, **keywords: object) -> object:
        return wrapper(original, *arguments, **keywords)

    setattr(owner, name, method)


def _start_program(start: Callable[..., None], program: Any, *arguments: object, **keywords: object) -> None:
    callers.TestCodeFinder(".", ("test_", "tests."))
    try:
        start(program, *arguments, **keywords)
    except SystemExit as end:
        # unittest exits with True when tests have failed.
        if end.code != 1 or not hasattr(program, "result"):
            raise
        raise SystemExit from None


def _cases_in(suite: unittest.TestSuite) -> Iterator[object]:
    for test in suite:
        yield from _cases_in(test) if isinstance(test, unittest.TestSuite) else [test]


def _run_suite(run: Callable[..., object], suite: Any, *arguments: object, **keywords: object) -> object:
    callers.adopt(name for kind in set(map(type, _cases_in(suite))) for name in callers.modules_of(kind))
    return run(suite, *arguments, **keywords)


def _add_error(add: Callable[..., None], result: object, test: Any, *arguments: object) -> None:
    """What unittest blames for a failed setUpClass or setUpModule is no case. It counts as one failed test."""
    if not isinstance(test, unittest.TestCase) and progress.current.command is None:
        progress.start_test([])
        progress.current.has_failed = True
        progress.end_test()
    add(result, test, *arguments)


def _counts(result: object) -> tuple[int, int]:
    failures, errors, skipped = (len(getattr(result, name, ())) for name in ("failures", "errors", "skipped"))
    return failures + errors, skipped


def _run_case(run: Callable[..., object], case: unittest.TestCase, result: object = None) -> object:
    name = case.id()
    if progress.current.command is not None:
        return run(case, result)
    if type(case).__module__ == unittest.loader.__name__ and type(case).__name__ == "_FailedTest":
        progress.log_gap(f"The tests of {name.partition('_FailedTest.')[2]} could not be loaded.")
    elif progress.CHOSEN_TESTS and name not in progress.CHOSEN_TESTS:
        return result
    is_in_script = name.startswith("__main__.")
    progress.start_test([sys.argv[0], name.partition(".")[2]] if is_in_script else ["-m", "unittest", name])
    os.putenv("PYTEST_CURRENT_TEST", f"{name} (call)")  # The shim names a finding's test by it.
    failed, skipped = _counts(result)
    try:
        return run(case, result)
    finally:
        os.putenv("PYTEST_CURRENT_TEST", f"{name} (teardown)")
        os.unsetenv("PYTEST_CURRENT_TEST")
        progress.current.has_failed = _counts(result)[0] > failed
        progress.current.was_skipped = _counts(result)[1] > skipped
        progress.end_test()


def install() -> None:
    _around(unittest.TestCase, "run", _run_case)
    if progress.MODE:
        _around(unittest.TestProgram, "__init__", _start_program)
        _around(unittest.TestSuite, "run", _run_suite)
        _around(unittest.TestResult, "addError", _add_error)
