"""`pytest --devguard` and `pytest --devguard-simulate N`: a finding fails the test that made it. Inert unless asked."""

from __future__ import annotations

import os
from typing import Any, Generator

import pytest


def pytest_addoption(parser: Any) -> None:
    group = parser.getgroup("devguard", "finding wrong-device bugs")
    group.addoption("--devguard", action="store_true", help="run the tests under devguard, on real GPUs")
    group.addoption("--devguard-simulate", metavar="N", type=int, help="run them under devguard on N simulated GPUs")
    group.addoption("--devguard-provoke", metavar="MODE", help="give the library cuda:1: inputs, other-gpu or split")
    group.addoption("--devguard-options", metavar="WORDS", default="", help="more options for devguard")


def _is_asked_for(options: Any) -> bool:
    return bool(options.devguard or options.devguard_provoke or options.devguard_simulate is not None)


# The outermost wrapper, so that no other plugin has started, and output is not captured yet.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
def pytest_load_initial_conftests(early_config: Any) -> Generator[None, Any, None]:
    if _is_asked_for(early_config.known_args_namespace):
        from .relaunch import finish_start_up, run_under_devguard

        if "DEVGUARD_CLI" not in os.environ:
            raise SystemExit(run_under_devguard(early_config))
        finish_start_up()
    yield


def pytest_configure(config: Any) -> None:
    config.addinivalue_line("markers", "devguard_expect(*rules): findings of these rules do not fail the test")
    if _is_asked_for(config.option):
        from .verdicts import Verdicts

        if "DEVGUARD_CLI" not in os.environ:
            raise pytest.UsageError("--devguard needs the plugin to be installed, or given as -p pytest_devguard")
        config.pluginmanager.register(Verdicts(), "devguard-verdicts")
