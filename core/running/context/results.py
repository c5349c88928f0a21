"""Turn a trial's log into its result: masked, cut to size and priced."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from passgrid.core.base.text import head_and_tail
from passgrid.core.input.prices import priced, priced_trial
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings.schema import Price, Settings
from passgrid.core.records.events import NO_USAGE, Outcome, TrialDetail, Usage
from passgrid.core.running.context.log import TrialLog
from passgrid.core.running.context.messages import Cause, Part, TrialResult, TrialUpdate, Verdict

RECORDED_CHARACTERS = 256_000  # This much of each stream is recorded.


@dataclass(frozen=True)
class ResultMaker:
    secrets: Secrets
    prices: Mapping[str, Price] = field(default_factory=dict)
    models: Mapping[str, str | None] = field(default_factory=dict)  # The keys are conditions.

    @classmethod
    def of(cls, settings: Settings) -> ResultMaker:
        models = {name: agent.model for name, agent in settings.agents().items()}
        return cls(Secrets.of(settings), settings.prices, models)

    def take(self, log: TrialLog, verdict: Verdict) -> TrialResult:
        """Return the result so far, and take the usage out of the log so that it counts once."""
        grader_broke = verdict.outcome is Outcome.ERROR and verdict.mode == Cause.GRADER
        grader_broke |= verdict.doubt is not None and verdict.doubt.part is Part.GRADER
        detail = self.detail(log, lacks_only_grading=grader_broke)
        if log.cassette:
            detail = replace(detail, tape=log.cassette.tape)
        usage = self.priced_usage(log)
        result = TrialResult(
            verdict, detail, log.duration, usage, log.user_usage, log.grading, log.first_reply_id
        )
        log.forget_usage()
        return result

    def take_late_usage(self, log: TrialLog) -> Usage:
        """Take the usage that has been reported since the result was taken."""
        usage, log.usage = log.usage, NO_USAGE
        models = [step.name for step in log.steps[-1:]]
        return priced(usage, self.prices, *models, self.models.get(log.condition))

    def detail(self, log: TrialLog, lacks_only_grading: bool) -> TrialDetail:
        detail = detail_of(log, self.secrets)
        # An answer that was masked or cut cannot be graded later.
        if lacks_only_grading and log.answer is not None and detail.answer == log.answer:
            return replace(detail, gradable=True)
        return detail

    def priced_usage(self, log: TrialLog) -> Usage:
        """Add up the agent's and the judge's usage. An unpriced judge leaves the cost known."""
        agent = priced_trial(log.usage, log.steps, self.prices, self.models.get(log.condition))
        if log.grading == NO_USAGE:
            return agent
        total = agent + log.grading
        if agent.tokens and agent.cost is None:
            return replace(total, cost=None)
        return total


def without_secrets(update: TrialUpdate, secrets: Secrets) -> TrialUpdate:
    """Mask an update that crosses to another process, which may not know the same secrets."""
    return secrets.mask_data(update)


def detail_of(log: TrialLog, secrets: Secrets) -> TrialDetail:
    """Return the log as it is stored, without secrets and cut to size. Any thread may call this."""

    if log.remote_detail is not None:
        return log.remote_detail

    def fit(text: str) -> str:
        if not text:
            return text
        return head_and_tail(secrets.mask(text), RECORDED_CHARACTERS)

    answer = log.answer
    stdout = log.stdout.text()
    if stdout == answer:
        stdout = ""
    if answer is not None:
        answer = fit(answer)
    steps = log.steps + log.traced + log.unfinished_steps()
    if steps:
        steps = secrets.mask_data(steps)
    messages = log.messages if log.conversation else []
    return TrialDetail(
        log.task.id,
        log.attempt,
        log.condition,
        answer=answer,
        stdout=fit(stdout),
        stderr=fit(log.stderr.text()),
        steps=steps,
        exit_code=log.exit_code,
        kept=log.kept,
        diff=log.diff,
        cases=log.cases,
        failed_checks=[secrets.mask(name) for name in log.failed_checks],
        messages=[message | {"content": fit(message["content"])} for message in messages],
        was_graded=log.was_graded,
        left_files=log.left_files,
    )
