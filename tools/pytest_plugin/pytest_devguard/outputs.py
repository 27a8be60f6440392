"""What pytest and its plugins write, as opposed to the tests. A dry run really writes these when it ends."""

from __future__ import annotations

import os
import sys
from typing import Any

_REPORT_OPTIONS = ("xmlpath", "htmlpath", "report_log", "log_file", "json_report_file", "allure_report_dir", "debug")
_COVERAGE_REPORTS = {"xml": "xml:output", "json": "json:output", "lcov": "lcov:output", "html": "html:directory"}


def _coverage_files(options: dict[str, Any]) -> list[str]:
    """Those of `coverage run` or of pytest-cov, wherever their settings put them."""
    measurement = sys.modules["coverage"].Coverage.current() if "coverage" in sys.modules else None
    if measurement is None and options.get("cov_source"):
        import coverage

        measurement = coverage.Coverage(config_file=options.get("cov_config") or True)
    if measurement is None:
        return []
    data, asked = measurement.get_option("run:data_file"), options.get("cov_report") or {}
    usual = {kind: measurement.get_option(setting) for kind, setting in _COVERAGE_REPORTS.items()}
    reports = [place or usual.get(kind, "") for kind, place in asked.items() if not kind.startswith("term")]
    return [data, f"{data}.*", *reports]


def patterns_of_outputs(config: Any) -> list[str]:
    options = vars(config.known_args_namespace)
    names = [
        *(options.get(name) for name in _REPORT_OPTIONS),
        *_coverage_files(options),
        config.getini("log_file") if config.pluginmanager.has_plugin("logging") else None,
    ]
    paths = [
        os.path.abspath(os.path.expandvars(os.path.expanduser(name))) for name in names if type(name) is str and name
    ]
    if config.pluginmanager.has_plugin("cacheprovider"):
        paths.append(str(config.rootpath / os.path.expanduser(config.getini("cache_dir"))))
    return [os.path.realpath(path).replace("\\", "\\\\").replace("[", "[[]") for path in paths]
