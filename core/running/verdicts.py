"""Turn how a trial ended into its outcome. Every kind of agent and grader comes through here.

Rule 1. A pass needs a grader's yes. See `decide`.

Rule 2. An error needs evidence that something other than the agent failed, and all else that is
no pass is a fail. A false fail sends the user to a transcript, where the cause is plain. A false
error vanishes from the rate.

One trial cannot tell a broken grader from an answer that breaks it, or a broken set-up from a
crash. Such a fail carries a `Doubt`, and the campaign's other trials settle it.
"""

from __future__ import annotations

import errno
import os
import signal
import traceback
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace

from passgrid.core.base.errors import describe
from passgrid.core.base.text import last_line, masked
from passgrid.core.base.units import duration
from passgrid.core.records.events import GRADER_CRASHED, Case, Outcome
from passgrid.core.running.context import crashes
from passgrid.core.running.context.messages import (
    PASSED,
    Cause,
    Doubt,
    Part,
    Verdict,
    failed,
    no_verdict,
)
from passgrid.core.running.context.output import describe_exit
from passgrid.core.running.providers import outages
from passgrid.core.running.providers.errors import ErrorKind, ProviderError

NOTHING_TO_GRADE_BY = (
    "The agent returns an answer, and there is nothing to grade it by. Give the tasks an expected "
    "answer (--expected-column), or use --grader, --check or --rubric. A Python agent may return "
    "True or False."
)
_ASKS_FOR_NO_VERDICT = 125  # `git bisect run` uses the same code.
_SIGNALS_FROM_ELSEWHERE = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGHUP)
_PROGRAM_IS_MISSING = (126, 127)
_BAD_GATEWAY = 502
# The agent's users would meet these replies too.
_MODELS_OWN_FAILURES = (
    ErrorKind.OVERFLOW,
    ErrorKind.CUT_OFF,
    ErrorKind.REFUSED,
    ErrorKind.INVALID_CALL,
)
_FULL_DISK_BYTES = 2**16


# This function applies rule 1.


async def decide(
    own: Verdict | None, grade: Callable[[], Awaitable[Verdict]] | None, clean_exit_passes: bool
) -> Verdict:
    """Return a trial's verdict.

    `own` is what the agent's run settles by itself. `grade` is None if nothing can grade it.
    """
    if own is not None and own.outcome is not Outcome.PASS:
        return own
    if grade is not None:
        return await grade()
    if own is not None:
        return own
    if clean_exit_passes:
        return PASSED
    return no_verdict(
        Cause.GRADER, "nothing to grade by", retryable=False, halt=NOTHING_TO_GRADE_BY
    )


# These functions apply rule 2 to the agent.


def of_exit(code: int, stderr: str, stdout: str, error_codes: Collection[int]) -> Verdict:
    """Judge a command that exited with a failure. `error_codes` are those of `--error-exit`."""
    reason = describe_exit(code, stderr if stderr.strip() else stdout)
    if _is_no_verdict(code, error_codes):
        return no_verdict(Cause.HARNESS, reason)
    raised = crashes.exceptions_of(code, stderr)
    if any(each.message.startswith(f"[Errno {errno.ENOSPC}]") for each in raised):
        return no_verdict(Cause.HARNESS, reason)
    if outage := outages.outage_among(raised):
        return of_provider_error(outage)
    # An orderly "no API key" in every trial shows a broken set-up as well as a traceback does.
    is_absence = code in _PROGRAM_IS_MISSING
    doubt = Doubt(Part.AGENT, reason, is_absence) if is_absence or stderr.strip() else None
    return failed("crash" if crashes.crashed(code, stderr) else "exit code", reason, doubt=doubt)


def of_exception(error: BaseException) -> Verdict:
    """Judge a Python agent that raised."""
    if _ran_out_of_disk(error):
        return no_verdict(Cause.HARNESS, describe(error))
    if outage := outages.outage_behind(error):
        return of_provider_error(outage)
    if isinstance(error, AssertionError):
        return failed("assertion", describe(error))
    return failed("crash", describe(error), doubt=Doubt(Part.AGENT, last_line(describe(error))))


def of_missing_answer(why: str) -> Verdict:
    """Judge a reply in which no answer was found, as by `--answer-path`."""
    return failed("no answer", why, doubt=Doubt(Part.AGENT, why, is_absence=True))


def of_result(case: Case) -> Verdict:
    """Convert another tool's result, whose importer has told an error from a fail."""
    if case.outcome is Outcome.PASS:
        return replace(PASSED, score=case.score)
    reason = ": ".join(filter(None, [case.mode, case.reason]))
    if case.outcome is not Outcome.FAIL:
        return no_verdict(Cause.HARNESS, reason)
    mode = "timeout" if "Timeout" in case.mode else "crash" if case.mode else "failed check"
    return failed(mode, reason or f"its tests gave it {case.score or 0:g}", score=case.score)


def of_provider_error(error: ProviderError) -> Verdict:
    """Judge a request that got no reply, or one that fell short."""
    if error.kind in _MODELS_OWN_FAILURES:
        return failed(error.kind.value, str(error))
    if error.to_check:
        cause = str(error).rstrip(".")
        halt = f"No trial can succeed: {cause}. Check {error.to_check}, then resume."
        return Verdict(Outcome.UNFINISHED, Cause.PROVIDER.value, str(error), halt=halt)
    never_reached_the_agent = error.unprocessed or error.status == _BAD_GATEWAY
    if error.is_from_the_agent and not never_reached_the_agent:
        return failed("crash", str(error), doubt=Doubt(Part.AGENT, str(error)))
    if error.kind is ErrorKind.REJECTED and error.status:
        doubt = Doubt(Part.AGENT, f"HTTP {error.status}", is_absence=True)
        return failed("bad request", str(error), doubt=doubt)
    # A retry of the slot would come before the time that the provider asked for.
    retryable = error.worth_retrying and not error.wait
    verdict = no_verdict(Cause.PROVIDER, str(error), retryable=retryable)
    return replace(verdict, was_rate_limited=error.kind is ErrorKind.RATE_LIMIT)


def after_provider_error(verdict: Verdict, error: ProviderError) -> Verdict:
    """Blame a fail on the `error` in which the trial's last model call ended."""
    if verdict.outcome is Outcome.PASS and error.kind is ErrorKind.CUT_OFF:
        return replace(verdict, reason=verdict.reason or f"it passed, though {error}")
    errors_own = of_provider_error(error)
    if verdict.outcome is Outcome.ERROR and verdict.mode == Cause.PROVIDER:
        return errors_own  # passgrid saw the reply, and knows more than the agent printed.
    if verdict.outcome is not Outcome.FAIL or verdict == errors_own:
        return verdict
    if error.kind not in _MODELS_OWN_FAILURES:
        return errors_own
    return failed(error.kind.value, f"{error}; {verdict.reason}", score=verdict.score)


def of_timeout(seconds: float, silent_server: str = "") -> Verdict:
    """Judge a missed deadline. `silent_server` names what the agent waited for in vain."""
    if silent_server:
        reason = f"{silent_server} was silent when the {duration(seconds)} were up"
        return no_verdict(Cause.PROVIDER, reason)
    return failed("timeout", f"no answer after {duration(seconds)}")


def of_lost_process(code: int, ending: str, was_alone: bool, was_grading: bool) -> Verdict:
    """Judge a trial whose Python process ended under it."""
    reason = f"its process ended, {ending}"
    if code in _SIGNALS_FROM_ELSEWHERE or not was_alone:
        return no_verdict(Cause.PROCESS, reason)
    if was_grading:
        return _grader_crashed(f"the grader's process ended, {ending}", f"exit {code}")
    return failed("crash", reason, doubt=Doubt(Part.AGENT, f"its process ended with {code}"))


def under_faults(verdict: Verdict, last_call_met_one: bool) -> Verdict:
    """Count an injected fault that looks like an outage as a fail: the agent must survive it."""
    looks_like_an_outage = verdict.mode in (Cause.HARNESS, Cause.PROVIDER)
    if last_call_met_one and verdict.outcome is Outcome.ERROR and looks_like_an_outage:
        return failed("unrecovered tool error", verdict.reason)
    if verdict.doubt and verdict.doubt.part is Part.AGENT:
        return replace(verdict, doubt=None)
    return verdict


def unless_disk_is_full(verdict: Verdict, folders: Collection[str]) -> Verdict:
    """Halt if a trial went wrong on a full disk, which says nothing of the agent."""
    if verdict.outcome is Outcome.PASS:
        return verdict
    for folder in folders:
        if _is_full(folder):
            halt = f"The disk that holds {folder} is full. Make room, then resume."
            return Verdict(Outcome.UNFINISHED, Cause.HARNESS.value, "the disk is full", halt=halt)
    return verdict


# These apply rule 2 to the grader. It often runs the agent's work, so its crash proves nothing.


def of_check_exit(code: int, stderr: str, stdout: str, error_codes: Collection[int]) -> Verdict:
    """Judge a `--check` command that exited with a failure."""
    output = stdout + stderr
    ending = describe_exit(code, output)
    if _is_no_verdict(code, error_codes):
        return no_verdict(Cause.GRADER, f"the check gave no verdict, {ending}", retryable=False)
    raised = crashes.exceptions_of(code, stderr)
    if outage := outages.outage_among(raised, of_models_only=True):
        return _graders_outage(outage)
    details = f"\n\n{output}" if "\n" in output.strip() else ""
    if code in _PROGRAM_IS_MISSING or crashes.lacks_its_script(stderr):
        reason = f"the check could not start a program, {ending}{details}"
        return _grader_crashed(reason, f"exit {code}", is_absence=True)
    if crashes.crashed(code, stderr):
        signature = f"{raised[-1].name} at {raised[-1].place}" if raised else masked(ending)
        return _grader_crashed(f"the check crashed, {ending}{details}", signature)
    # Most programs say no with 1, and keep higher codes for trouble of their own.
    doubt = Doubt(Part.GRADER, masked(output[-500:])) if code > 1 and output.strip() else None
    return failed("failed check", f"the check said no, {ending}{details}", doubt=doubt)


def of_grader_exception(error: BaseException, details: str) -> Verdict:
    """Judge a Python grader that raised."""
    if isinstance(error, AssertionError):
        return failed("wrong answer", str(error) or "an assertion of the grader failed")
    if outage := outages.outage_behind(error, of_models_only=True):
        return _graders_outage(outage)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    signature = f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
    return _grader_crashed(f"the grader raised {describe(error)}\n\n{details}", signature)


def of_unreadable_ruling(returned: object, reason: str) -> Verdict:
    """Judge a Python grader that returned neither yes nor no, such as a failed search's None."""
    return _grader_crashed(reason, f"it returns {type(returned).__name__}")


def of_grading_timeout(was_asking_a_judge: bool = False) -> Verdict:
    advice = "\n\n--grader-timeout gives it longer."
    if was_asking_a_judge:
        return no_verdict(Cause.GRADER, f"the judge ran out of time{advice}", retryable=False)
    reason = f"the grader ran out of time on this answer{advice}"
    return failed("timeout", reason, doubt=Doubt(Part.GRADER, "it runs out of time"))


def _grader_crashed(reason: str, signature: str, is_absence: bool = False) -> Verdict:
    return failed(GRADER_CRASHED, reason, doubt=Doubt(Part.GRADER, signature, is_absence))


def _graders_outage(outage: ProviderError) -> Verdict:
    return no_verdict(Cause.GRADER, f"the grader {outage}", retryable=False)


def _is_no_verdict(code: int, error_codes: Collection[int]) -> bool:
    return code == _ASKS_FOR_NO_VERDICT or code in _SIGNALS_FROM_ELSEWHERE or code in error_codes


def _ran_out_of_disk(error: BaseException) -> bool:
    causes = outages.causes_of(error)
    return any(isinstance(each, OSError) and each.errno == errno.ENOSPC for each in causes)


def _is_full(folder: str) -> bool:
    try:
        disk = os.statvfs(folder)
    except OSError:
        return False
    if disk.f_flag & os.ST_RDONLY or not disk.f_blocks:  # These never have room, and need none.
        return False
    free_blocks = disk.f_bfree if os.geteuid() == 0 else disk.f_bavail
    return free_blocks * disk.f_frsize < _FULL_DISK_BYTES
