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


def _is_typed(config: Any, option: str) -> bool:
    """As opposed to standing in the project's settings, for whenever devguard is used."""
    return any(str(word).partition("=")[0] == option for word in config.invocation_params.args)


def _is_asked_for(config: Any, options: Any) -> bool:
    is_chosen = options.devguard or options.devguard_provoke or options.devguard_simulate is not None
    return bool(is_chosen or _is_typed(config, "--devguard-options"))


def _refuse_what_would_be_ignored(config: Any) -> None:
    """A devguard that was typed in front of pytest has started already, with its own options."""
    options, found = config.known_args_namespace, os.environ.get
    is_done = {
        "--devguard-simulate": found("DEVGUARD_SIM_DEVICES") == str(options.devguard_simulate),
        "--devguard-provoke": found("DEVGUARD_PROVOKE") == options.devguard_provoke or found("DEVGUARD_CHOSEN_TESTS"),
        "--devguard-options": not options.devguard_options,
    }
    for option in () if found("DEVGUARD_RELAUNCHED") else is_done:
        # Wherever it stands, for the tests would run unprotected on real GPUs.
        is_unsimulated = options.devguard_simulate is not None and not found("DEVGUARD_SIMULATED")
        if (_is_typed(config, option) or (option == "--devguard-simulate" and is_unsimulated)) and not is_done[option]:
            raise pytest.UsageError(f"{option} has no effect when pytest runs under devguard: leave one of the two out")


# The outermost wrapper, so that no other plugin has started, and output is not captured yet.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
def pytest_load_initial_conftests(early_config: Any) -> Generator[None, Any, None]:
    if _is_asked_for(early_config, early_config.known_args_namespace):
        from .relaunch import finish_start_up, run_under_devguard

        if "DEVGUARD_CLI" not in os.environ:
            raise SystemExit(run_under_devguard(early_config))
        _refuse_what_would_be_ignored(early_config)
        finish_start_up()
    yield


def pytest_configure(config: Any) -> None:
    config.addinivalue_line("markers", "devguard_expect(*rules): findings of these rules do not fail the test")
    if _is_asked_for(config, config.option):
        from .verdicts import Verdicts

        if "DEVGUARD_CLI" not in os.environ:
            raise pytest.UsageError("--devguard needs the plugin to be installed, or given as -p pytest_devguard")
        config.pluginmanager.register(Verdicts(), "devguard-verdicts")
