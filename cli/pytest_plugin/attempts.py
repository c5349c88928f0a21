"""This module runs one test many times, and reports it to pytest as one."""

from __future__ import annotations

import contextlib
import copy
import os
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest
from _pytest.runner import runtestprotocol
from pytest import TestReport

from passgrid.cli.pytest_plugin.collected import CollectedTest, set_attributes
from passgrid.cli.pytest_plugin.outcomes import RateSoFar, in_words
from passgrid.cli.pytest_plugin.recording import AttemptTable
from passgrid.core.base.errors import NoVerdict, PassgridError
from passgrid.core.base.seeds import trial_seed
from passgrid.core.base.text import head_and_tail, one_line
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings import campaign, schema
from passgrid.core.records.events import Outcome, StopRule
from passgrid.core.running.providers.outages import outage_behind

_MARKER_KEYWORDS = ("attempts", "min_rate")
_REASON_CHARACTERS = 16_000


class Rerunner:
    """This plug-in must be registered last, so that its wrapper is outside all others.

    Each attempt is then a call of `pytest_runtest_protocol` of its own, which other plug-ins wrap
    as they do a test. The call that pytest made goes on afterwards, only to report and tear down.
    """

    def __init__(self, is_rerun: Callable[[pytest.Item], bool], run_id: str) -> None:
        self._is_rerun = is_rerun
        self._run_id = run_id
        self._is_in_an_attempt = False
        self._reports: list[TestReport] = []

    @pytest.hookimpl(specname="pytest_runtest_protocol", wrapper=True, tryfirst=True)
    def pytest_run_attempts(self, item: pytest.Item) -> Generator[None, object, object]:
        if self._is_rerun(item) and not self._is_in_an_attempt:
            item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
            self._is_in_an_attempt = True
            try:
                self._reports = _reports_of(item, self._run_id)
            finally:
                self._is_in_an_attempt = False
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        reports, self._reports = self._reports, []
        if not reports:
            return None
        for report in [*reports, _leave(item, nextitem)]:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True


def _reports_of(item: pytest.Item, run_id: str) -> list[TestReport]:
    try:
        rule = _rule_for(item)
    except PassgridError as error:
        problem = f"@pytest.mark.passgrid: {error}"
        return [TestReport(item.nodeid, item.location, {}, "failed", problem, "setup")]
    return _run(item, rule, AttemptTable(run_id))


def _rule_for(item: pytest.Item) -> StopRule:
    """Return the test's stop rule. The flag wins over the marker."""
    marker = item.get_closest_marker("passgrid")
    values: dict[str, Any] = {}
    if marker:
        values = dict(zip(_MARKER_KEYWORDS, marker.args, strict=False)) | dict(marker.kwargs)
    if unknown := values.keys() - _MARKER_KEYWORDS:
        raise PassgridError(f"it has no '{min(unknown)}'", "It takes attempts and min_rate.")
    if attempts := item.config.getoption("passgrid"):
        values["attempts"] = attempts
    return schema.build(campaign.from_flags(values, str)).rule


class _Attempt:
    """An attempt runs the test once with fresh fixtures, and is a plug-in meanwhile to watch it."""

    def __init__(self, item: pytest.Item, number: int) -> None:
        self.reports: list[TestReport] = []
        self._item = item
        self._had_an_outage = False
        self._failed_subtests: list[TestReport] = []
        item.config.pluginmanager.register(self)
        try:
            with _own_seed(item.config, number) as seed:
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=item)
        finally:
            item.config.pluginmanager.unregister(self)
            _forget_failed_subtests(item)
        self._attributes = dict(vars(item))
        if seed is not None and self.trouble:
            self.trouble.sections.append(("This attempt's seed", f"--randomly-seed={seed}"))

    def show(self) -> list[TestReport]:
        """Return the set-up and call, and have the tear-down report this attempt's output."""
        set_attributes(self._item, self._attributes)
        return [report for report in self.reports if report.when != "teardown"]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool:
        """Run the test before pytest-rerunfailures can, whose retries would hide failures."""
        # With its parent as the next item, only the test's own fixtures are torn down.
        self.reports = runtestprotocol(item, log=False, nextitem=item.parent)  # type: ignore[arg-type]
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        error = call.excinfo.value if call.excinfo else None
        if isinstance(error, NoVerdict) or (error and outage_behind(error)):
            self._had_an_outage = True
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: TestReport) -> None:
        """Intercept a subtest's failure, so that it fails its attempt and not the whole run."""
        if report.failed:
            self._failed_subtests.append(copy.copy(report))
            report.outcome = "skipped"
            report.longrepr = (report.location[0], report.location[1] or 0, "fails its attempt")

    @property
    def failed_as_expected(self) -> bool:
        return any(each.skipped and hasattr(each, "wasxfail") for each in self.reports)

    @property
    def trouble(self) -> TestReport | None:
        return next((each for each in self.reports + self._failed_subtests if each.failed), None)

    @property
    def outcome(self) -> Outcome:
        if self.trouble:
            is_the_tests = self.trouble.when == "call" and not self._had_an_outage
            return Outcome.FAIL if is_the_tests else Outcome.ERROR
        return Outcome.SKIPPED if any(each.skipped for each in self.reports) else Outcome.PASS

    @property
    def reason(self) -> str:
        """Return a headline and, after a blank line, all that pytest would show."""
        report = self.trouble
        if report is None:
            return ""
        crash = getattr(report.longrepr, "reprcrash", None)
        headline = crash.message if crash else report.longreprtext
        printed = [f"{title}\n{text}" for title, text in report.sections]
        return "\n\n".join([one_line(headline, 2000), report.longreprtext, *printed])


def _forget_failed_subtests(item: pytest.Item) -> None:
    """Clear pytest's count of failed subtests, which would fail a test whose gate passes."""
    if hasattr(pytest, "Subtests"):
        from _pytest.subtests import failed_subtests_key

        item.config.stash.get(failed_subtests_key, {}).clear()


def _run(item: pytest.Item, rule: StopRule, table: AttemptTable) -> list[TestReport]:
    """Return the reports of the set-up and the call that stand for all attempts."""
    rate = RateSoFar(rule)
    first_of: dict[Outcome, _Attempt] = {}
    began = time.monotonic()
    collected = CollectedTest(item)
    while rate.needs_more:
        if rate.outcomes and (item.session.shouldfail or item.session.shouldstop):
            rate.cut_short_by = "pytest"
            break
        collected.restore()
        started = time.time()
        attempt = _Attempt(item, len(rate.outcomes) + 1)
        outcome = attempt.outcome
        if outcome is Outcome.SKIPPED and not rate.outcomes:
            return attempt.show()
        first_of.setdefault(outcome, attempt)
        if outcome is Outcome.SKIPPED:
            rate.cut_short_by = "A skip or an xfail"
            if not attempt.failed_as_expected:
                break
            outcome = Outcome.FAIL
        rate.add(outcome)
        reason = Secrets(os.environ.items()).mask(attempt.reason)
        row = {"task": item.nodeid, "attempt": len(rate.outcomes), "outcome": outcome}
        row |= {"started": started, "duration": time.time() - started}
        table.append(row | {"reason": head_and_tail(reason, _REASON_CHARACTERS)})
    summary = rate.summary()
    has_trouble = Outcome.FAIL in first_of or Outcome.ERROR in first_of
    if Outcome.SKIPPED in first_of and not has_trouble:
        # It has not passed all that it had to, and nothing that it did fails it.
        reports = first_of[Outcome.SKIPPED].show()
    else:
        reports = _standing_for_all(first_of, summary)
    reports[-1].__dict__["passgrid"] = summary
    reports[-1].duration = time.monotonic() - began
    return reports


def _standing_for_all(
    first_of: dict[Outcome, _Attempt], summary: dict[str, Any]
) -> list[TestReport]:
    by_interest = [Outcome.FAIL, Outcome.ERROR, Outcome.PASS]
    if summary["passed"]:
        by_interest.reverse()
    shown = next(first_of[outcome] for outcome in by_interest if outcome in first_of)
    reports = shown.show()
    last = reports[-1]
    if summary["passed"]:  # With a min_rate of 0, that may be without a single pass.
        last.outcome, last.longrepr = "passed", None
    else:
        if trouble := shown.trouble:
            last.sections.append(("passgrid", in_words(summary)))
        last.longrepr = trouble.longrepr if trouble else in_words(summary)
        last.outcome = "failed"
        vars(last).pop("wasxfail", None)  # Otherwise pytest would exit with 0.
    return reports


def _leave(item: pytest.Item, nextitem: pytest.Item | None) -> TestReport:
    """Tear down the wider fixtures that the next test does not share."""
    if item.session.shouldfail or item.session.shouldstop:
        nextitem = None
    call = pytest.CallInfo.from_call(
        lambda: item.session._setupstate.teardown_exact(nextitem),
        when="teardown",
        reraise=(pytest.exit.Exception, KeyboardInterrupt),
    )
    report: TestReport = item.ihook.pytest_runtest_makereport(item=item, call=call)
    return report


@contextlib.contextmanager
def _own_seed(config: pytest.Config, attempt: int) -> Iterator[int | None]:
    """Give the attempt its own seed in pytest-randomly, and yield it, or None if that is off.

    That plug-in seeds from its option and the test's id, and attempts share both. The first keeps
    the run's seed, so that `--randomly-seed` with any attempt's seed repeats that attempt.
    """
    if not config.getoption("randomly_reset_seed", False):
        yield None
        return
    run_seed = config.option.randomly_seed
    if attempt > 1:
        config.option.randomly_seed = trial_seed(run_seed, task=0, attempt=attempt, tasks=1)
    try:
        yield config.option.randomly_seed
    finally:
        config.option.randomly_seed = run_seed
