"""These are the hooks. Every pytest run loads them, so all else is imported only when used.

For the same reason, this file uses nothing that an old pytest lacks.
"""

from __future__ import annotations

import os
from typing import Any

import pytest

_OLDEST_PYTEST = (8, 2)
_TOO_OLD = (
    "passgrid needs pytest {}.{} or later, and this is {}. Upgrade it: pip install -U pytest"
).format(*_OLDEST_PYTEST, pytest.__version__)
_MARKER = (
    "passgrid(attempts=10, min_rate=None): run the test many times. It passes if every attempt "
    "does or, with min_rate, once its pass rate is shown to reach that."
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("passgrid")
    group.addoption("--passgrid", type=int, metavar="N", help="Run each selected test N times.")
    group.addoption(
        "--passgrid-record", metavar="PATH", help="Path of the recording. [passgrid's library]"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", _MARKER)
    attempts = config.getoption("passgrid")
    if attempts is not None and attempts < 1:
        raise pytest.UsageError(f"--passgrid {attempts} would run nothing. Give 1 or more.")
    if getattr(pytest, "version_tuple", ())[:2] < _OLDEST_PYTEST:
        if attempts or config.getoption("passgrid_record"):
            raise pytest.UsageError(_TOO_OLD)
        config.pluginmanager.register(_Refusal())
        return
    from_controller = getattr(config, "workerinput", {}).get("passgrid_run")
    run_id = from_controller or os.urandom(8).hex()  # All processes of a run share the id.
    config.pluginmanager.register(_Beginning(run_id))
    if from_controller:
        return
    record = config.getoption("passgrid_record")
    if record and os.path.lexists(record):
        raise pytest.UsageError(f"--passgrid-record {record} exists already. Choose another path.")
    config.pluginmanager.register(_Ending(config, run_id))


def _is_rerun(item: pytest.Item) -> bool:
    if item.config.getoption("setuponly", False):  # No test runs, so there is nothing to count.
        return False
    return bool(item.config.getoption("passgrid") or item.get_closest_marker("passgrid"))


class _Refusal:
    """In a pytest that is too old, a marked test is an error, and the others run as ever."""

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if _is_rerun(item):
            pytest.fail(_TOO_OLD, pytrace=False)


class _Beginning:
    def __init__(self, run_id: str) -> None:
        self._run_id = run_id

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Give the run's id to a worker of xdist."""
        node.workerinput["passgrid_run"] = self._run_id

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Register the rerunner, which comes last because every conftest.py is loaded by now."""
        plugins = session.config.pluginmanager
        if any(map(_is_rerun, session.items)) and not plugins.has_plugin("passgrid-rerunner"):
            from passgrid.cli.pytest_plugin.attempts import Rerunner

            plugins.register(Rerunner(_is_rerun, self._run_id), "passgrid-rerunner")


class _Ending:
    """The plug-in gathers each test's rate from its report, which may come from another process."""

    def __init__(self, config: pytest.Config, run_id: str) -> None:
        self._run_id = run_id
        self._has_crashes = False
        self._config = config
        self._rates: dict[str, dict[str, Any]] = {}
        self._closing_line = ""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if rate := getattr(report, "passgrid", None):
            self._rates[report.nodeid] = rate

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str) -> None:
        """Record a test that took its xdist worker down, and so recorded no result itself."""
        from passgrid.cli.pytest_plugin.recording import record_a_crash

        is_rerun = self._config.getoption("passgrid") is not None
        self._has_crashes |= record_a_crash(self._run_id, crashitem, is_rerun)

    def pytest_sessionfinish(self) -> None:
        # A test that is interrupted here has attempts, and no rate yet.
        ran_here = self._config.pluginmanager.has_plugin("passgrid-rerunner")
        if not (ran_here or self._rates or self._has_crashes):
            return
        from passgrid.cli.pytest_plugin.recording import make_recording

        record = self._config.getoption("passgrid_record")
        path = self._config.invocation_params.dir / record if record else None
        stopped_early = any(rate["stopped_early"] for rate in self._rates.values())
        self._closing_line = make_recording(
            self._run_id, self._config.rootpath, path, stopped_early
        )

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not (self._rates or self._closing_line):
            return
        from passgrid.cli.pytest_plugin.outcomes import table_of

        terminalreporter.section("passgrid")
        for line, is_good in table_of(self._rates):
            terminalreporter.line(line, red=not is_good)
        terminalreporter.line(self._closing_line)
