"""The hooks. Every pytest run loads this file, so all else is imported only once it is used."""

from __future__ import annotations

import os
from typing import Any

import pytest

_RUN_ID = pytest.StashKey[str]()  # The same in every process of one pytest run.
_MARKER = (
    "passgrid(attempts=10, min_rate=None): run the test many times. It passes if every attempt "
    "does or, with min_rate, once its pass rate is shown to reach that."
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("passgrid")
    group.addoption("--passgrid", type=int, metavar="N", help="Run each selected test N times.")
    group.addoption(
        "--passgrid-record", metavar="PATH", help="Where the recording goes. [passgrid's library]"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", _MARKER)
    attempts = config.getoption("passgrid")
    if attempts is not None and attempts < 1:
        raise pytest.UsageError(f"--passgrid {attempts} would run nothing. Give 1 or more.")
    from_controller = getattr(config, "workerinput", {}).get("passgrid_run")
    config.stash[_RUN_ID] = from_controller or os.urandom(8).hex()
    if from_controller:
        return
    record = config.getoption("passgrid_record")
    if record and os.path.lexists(record):
        raise pytest.UsageError(f"--passgrid-record {record} exists already. Choose another path.")
    config.pluginmanager.register(_Ending(config), "passgrid-ending")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """xdist calls this for each of its workers."""
    node.workerinput["passgrid_run"] = node.config.stash[_RUN_ID]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    if item.config.getoption("passgrid") is None and item.get_closest_marker("passgrid") is None:
        return None
    if item.config.getoption("setuponly", False):  # No test runs, so there is nothing to count.
        return None
    from passgrid.cli.in_pytest.attempts import run_many_times

    if ending := item.config.pluginmanager.get_plugin("passgrid-ending"):
        ending.has_attempts = True
    run_many_times(item, nextitem, item.config.stash[_RUN_ID])
    return True


class _Ending:
    """Gathers each test's rate from its report, which may come from another process."""

    def __init__(self, config: pytest.Config) -> None:
        self.has_attempts = False
        self._config = config
        self._rates: dict[str, dict[str, Any]] = {}
        self._closing_line = ""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if rate := getattr(report, "passgrid", None):
            self.has_attempts = True
            self._rates[report.nodeid] = rate

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str) -> None:
        """xdist calls this for a test that took its worker down, and so recorded no result."""
        from passgrid.cli.in_pytest.journal import record_a_crash

        is_rerun = self._config.getoption("passgrid") is not None
        self.has_attempts |= record_a_crash(self._config.stash[_RUN_ID], crashitem, is_rerun)

    def pytest_sessionfinish(self) -> None:
        if not self.has_attempts:
            return
        from passgrid.cli.in_pytest.journal import make_recording

        record = self._config.getoption("passgrid_record")
        path = self._config.invocation_params.dir / record if record else None
        stopped_early = any(rate["stopped_early"] for rate in self._rates.values())
        self._closing_line = make_recording(self._config.stash[_RUN_ID], path, stopped_early)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not (self._rates or self._closing_line):
            return
        from passgrid.cli.in_pytest.rates import table_of

        terminalreporter.section("passgrid")
        for line, is_good in table_of(self._rates):
            terminalreporter.line(line, red=not is_good)
        terminalreporter.line(self._closing_line)
