"""Keeps a repository's pytest settings, but for those that would disturb a timing or hide a benchmark."""

import io
import os
import shlex
import warnings
from collections.abc import Generator
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

# By the names that they register under.
_BLOCKED_PLUGINS = (
    # These time the test themselves.
    *("pytest_benchmark.plugin", "codspeed"),
    # These slow its code down, or keep every warning that it gives.
    *("pytest_cov", "memray", "pytest-testmon", "pytest_profiling", "monitor", "typeguard", "jaxtyping"),
    *("pytest_beartype", "warnings"),
    # These move it to another process, repeat it, end it, or seed it by the time of day.
    *("xdist", "xdist.looponfail", "pytest_forked", "rerunfailures", "flaky", "timeout", "randomly"),
    # These take over the process's handlers, or write reports.
    *("faulthandler", "threadexception", "unraisableexception", "junitxml", "pastebin", "html", "sugar"),
    *("html_fixtures", "instafail", "doctest", "stepwise"),
)
# The settings and markers of a blocked or absent plugin must not be errors.
_OVERRIDES = ("required_plugins=", "strict=false", "strict_config=false", "strict_markers=false")
# A conftest.py may read these, or use them to decide whether its benchmarks run.
_FLAGS = {"only": True, "enable": True, "skip": False, "disable": False}

# Registered under the name of pytest-benchmark, so that pytest takes that for loaded.
STAND_IN = ModuleType("benchmark")


def arguments(file: Path, scratch: Path) -> list[str]:
    """These follow `addopts`, and so override it. Its -m and -k are often there to leave benchmarks out."""
    overrides = (*_OVERRIDES, f"cache_dir={scratch / 'cache'}")
    return [
        str(file),
        *(word for name in _BLOCKED_PLUGINS for word in ("-p", f"no:{name}")),
        *(word for setting in overrides for word in ("-o", setting)),
        *("--capture=no", "--color=no", f"--basetemp={scratch / 'temp'}", "-m", "", "-k", ""),
        # Last, since only the suite's `env` sets it, and for the benchmarks' sake.
        *shlex.split(os.environ.pop("PYTEST_ADDOPTS", "")),
    ]


class Lenient:
    """A plugin that drops what belongs to plugins that are not there."""

    def __init__(self, file: Path) -> None:
        self._file = file

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, parser: pytest.Parser, args: list[str]
    ) -> Generator[None, Any, None]:
        yield
        # Only now are the options of each conftest.py known.
        for name in _FLAGS:
            if parser.parse_known_and_unknown_args([f"--benchmark-{name}"])[1]:
                parser.getgroup("benchmark").addoption(f"--benchmark-{name}", action="store_true")
        known, unknown = parser.parse_known_and_unknown_args(args)
        # The value of an unknown option, as in `-n auto`, is taken for a path.
        values = {*known.file_or_dir, *unknown} - {str(self._file)}
        args[:] = [
            word
            for before, word in zip(["", *args], args, strict=False)
            if not ((word in unknown and word.startswith("-")) or (before in unknown and word in values))
        ]
        early_config.known_args_namespace.strict_config = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.args = [str(self._file)]
        options = {f"benchmark_{name}": value for name, value in _FLAGS.items()}
        # Before pytest 9, these were options and not settings.
        vars(config.option).update(options, strict=False, strict_markers=False, strict_config=False)
        # It refuses a conftest.py with a hook of an absent plugin, such as pytest_benchmark_update_json.
        config.pluginmanager.check_pending = lambda: None  # type: ignore[method-assign]

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        warnings.simplefilter("ignore", pytest.PytestUnknownMarkWarning)
        # Discard pytest's own report. Blocking that plugin would break the many that use it.
        if terminal := session.config.pluginmanager.get_plugin("terminalreporter"):
            terminal._tw._file = io.StringIO()

    @pytest.fixture(scope="session")
    def worker_id(self) -> str:
        """As xdist gives it when it has no workers."""
        return "master"
