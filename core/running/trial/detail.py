"""What a trial has produced, in the form that is stored and shown."""

from __future__ import annotations

from msgspec.structs import replace

from passgrid.core.base.text import head_and_tail
from passgrid.core.input.secrets import Secrets
from passgrid.core.running.trial.log import TrialLog
from passgrid.core.vocabulary.events import Step, TrialDetail

RECORDED_CHARACTERS = 256_000  # Of each stream.
_REASON_CHARACTERS = 16_000


def detail_of(log: TrialLog, secrets: Secrets, reason: str = "") -> TrialDetail:
    """What a trial has produced, fit to store or to show. Safe to call from any thread."""

    def fit(text: str, limit: int = RECORDED_CHARACTERS) -> str:
        return head_and_tail(secrets.mask(text), limit) if text else text

    stdout = log.stdout.text()
    return TrialDetail(
        log.task.id,
        log.attempt,
        log.condition,
        None if log.answer is None else fit(log.answer),
        "" if stdout == log.answer else fit(stdout),
        fit(log.stderr.text()),
        fit(reason, _REASON_CHARACTERS),
        [masked_step(step, secrets) if secrets else step for step in log.steps + log.traced],
        log.exit_code,
        log.kept,
        cases=log.cases,
    )


def masked_step(step: Step, secrets: Secrets) -> Step:
    return replace(
        step,
        name=secrets.mask(step.name),
        text=secrets.mask(step.text),
        error=secrets.mask(step.error),
        arguments=secrets.mask_data(step.arguments),
    )
