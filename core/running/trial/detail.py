"""What a trial has produced, in the form that is stored and shown."""

from __future__ import annotations

from passgrid.core.base.text import head_and_tail
from passgrid.core.input.secrets import Secrets
from passgrid.core.running.trial.log import TrialLog
from passgrid.core.vocabulary.events import TrialDetail

RECORDED_CHARACTERS = 256_000  # Of each stream.


def detail_of(log: TrialLog, secrets: Secrets) -> TrialDetail:
    """The log without secrets, and cut to size. Any thread may call this."""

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
