"""Define what every importer is given, and what it shares with the others."""

from __future__ import annotations

import os
import tempfile
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from passgrid.core.analysis.recording.writer import encode
from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.text import head_and_tail, listing, one_line
from passgrid.core.base.units import number_in
from passgrid.core.input.chat import anthropic, openai
from passgrid.core.input.chat.messages import Message, Reply, as_object, objects_in
from passgrid.core.input.chat.transcript import NO_TOOLS, Transcript
from passgrid.core.input.files.rows import Broken
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.records.events import NO_USAGE, Case, Outcome, Step, Task, Usage
from passgrid.core.records.steps import amount, usage_from
from passgrid.core.records.values import as_text

_PASS_WORDS = (
    "true t yes y pass passed p success succeeded successful ok correct c resolved solved "
    "wahr vrai verdadero ja oui sí ✓ ✔ ✅"
)
_FAIL_WORDS = (
    "false f no n fail failed failure incorrect i wrong unresolved unsolved timeout "
    "falsch faux falso nein non ✗ ✘ ❌"
)
_NO_VERDICT_WORDS = "error errored err e null none nan na n/a #n/a - – — ?"
_WORDS: dict[str, Outcome] = {
    **dict.fromkeys(_PASS_WORDS.split(), Outcome.PASS),
    **dict.fromkeys(_FAIL_WORDS.split(), Outcome.FAIL),
    **dict.fromkeys(["", *_NO_VERDICT_WORDS.split()], Outcome.ERROR),
    **dict.fromkeys(["skip", "skipped"], Outcome.SKIPPED),
}
_MOST_FILE_WARNINGS = 5
EMPTY_CELL = "its cell is empty"  # This is the reason for a wide table's run without a verdict.
_TEXT_FIELDS = ("input", "expected", "answer", "output", "reason")
_MOST_CHARACTERS = 256_000


@dataclass
class Batch:
    """A batch is one run of another tool, and usually one file. Its importer fills it in."""

    path: Path
    import_options: ImportOptions
    store: CaseStore
    one_attempt: bool = False  # The batch is known to hold one run of each case.
    may_span_campaigns: bool = False  # A table may hold the runs of many days or commits.
    tool: str = ""
    name: str = ""
    suite: str = ""  # This names the set of tasks, where ids such as 1 and 2 recur in every set.
    agent: str = ""
    condition: str = ""  # `conditions.describe` says this of the whole run. A case may add to it.
    identity: str = ""  # A later batch with the same identity replaces this one.
    written: float = 0.0  # This time says which batch is later, where their order does not.
    started: float | None = None  # The file states this time for its run, apart from its cases'.
    commit: str = ""
    tasks: list[Task] = field(default_factory=list)  # These are set if their content names them.
    copies_in: str = ""  # Batches that have this in common may hold the very same trials.
    may_be_a_log: bool = False  # Its verdicts are only statuses, which any log may have.
    cases: list[Case] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    planned_tasks: list[str] = field(default_factory=list)
    planned_rounds: int = 0
    finished: bool | None = None  # This is None where the format has no mark for its end.
    was_cut_short: bool = False  # The run has ended, but without all its planned trials.

    def add(self, case: Case) -> None:
        self.cases.append(self.store.put(case))

    def add_cached(self, key: object, read: Callable[[], Case]) -> None:
        """Add a case, calling `read` only if an earlier look at the source did not see `key`."""
        self.cases.append(self.store.cached(key, read))

    def warn(self, text: str) -> None:
        """Note something about one of the batch's files, of which there may be thousands."""
        if text not in self.warnings and len(self.warnings) < _MOST_FILE_WARNINGS:
            self.warnings.append(text)

    def scored(self, case: Case, value: object) -> Case:
        """Return the case with the verdict that a word, a boolean or a score stands for."""
        outcome, score = judge(value, self.import_options, case.task)
        return replace(case, outcome=outcome, score=case.score if score is None else score)

    def deciding_score(self, scores: Mapping[str, Any], usual: str = "") -> Any:
        """Return the score that `--scorer` names, else the `usual` or only one, else None."""
        scores = _flattened(scores)
        if not scores:
            return None
        wanted = self.import_options.scorer
        if wanted is None:
            if usual in scores:
                return scores[usual]
            matches = list(scores)
        else:
            matches = [name for name in scores if wanted == name or wanted in name.split(".", 1)]
        if len(matches) == 1:
            return scores[matches[0]]
        remedy = f"Choose with --scorer: {listing(scores, 12)}."
        if not wanted:
            raise PassgridError("it has several scores", remedy)
        raise PassgridError(f"it has no one score '{wanted}'", suggest(wanted, scores) + remedy)


def _flattened(scores: Mapping[str, Any]) -> dict[str, Any]:
    """Give each part of a score with several parts the name `score.part`."""
    flat = {}
    for name, score in scores.items():
        if isinstance(score, dict):
            for part, value in score.items():
                flat[f"{name}.{part}"] = value
        else:
            flat[name] = score
    return flat


def judge(value: object, options: ImportOptions, task: str) -> tuple[Outcome, float | None]:
    """Return the outcome that a word, a boolean or a score stands for, and any score."""
    verdict = read_verdict(value)
    if verdict is None:
        raise PassgridError(
            f"'{one_line(as_text(value), 40)}' is not a verdict",
            "Use pass, fail or a score, or pick another with --scorer or --outcome-column.",
        )
    if isinstance(verdict, Outcome):
        return verdict, None
    if isinstance(value, str) and (options.threshold or 0) > 1:
        number_in(value)  # On such a scale 1,250 may be either number, so this call refuses it.
    if verdict > 1 and options.threshold is None:
        raise PassgridError(
            f"'{one_line(task, 40)}' scores {verdict:g}, so scores are not from 0 to 1",
            "Give the lowest score that passes with --threshold.",
        )
    return options.outcome_of(verdict), verdict


def read_verdict(value: object) -> Outcome | float | None:
    """Return the outcome that a value names, the score that it is, or None if it is neither."""
    if value is None:
        return Outcome.ERROR
    if isinstance(value, bool):
        return Outcome.PASS if value else Outcome.FAIL
    return _verdict_in(as_text(value))


@lru_cache(maxsize=1024)
def _verdict_in(text: str) -> Outcome | float | None:
    # U+FE0F follows an emoji, and a spreadsheet puts an apostrophe before text.
    text = unicodedata.normalize("NFKC", text).strip("\ufe0f \t").lstrip("'").casefold()
    outcome = _WORDS.get(text.rstrip("."))
    if outcome is not None:
        return outcome
    # Scores are mostly from 0 to 1, so a comma marks decimals, and 1,000 is a full score.
    number = number_in(text.removesuffix("%"), "," if "," in text else ".")
    if number is None:
        return None
    return number / 100 if text.endswith("%") else number


def moment(value: object) -> float | None:
    """Return a time as seconds since 1970. One without a zone is read as UTC."""
    number = amount(value, 1e14)
    if number is not None:
        is_milliseconds = number > 1e11
        return number / 1000 if is_milliseconds else number
    try:
        parsed = datetime.fromisoformat(as_text(value).strip())
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def timed(case: Case, start: object, end: object) -> Case:
    """Return the case with the start and the duration that two written times give."""
    started = moment(start)
    ended = moment(end)
    duration = amount(ended - started) if started and ended else None
    return replace(case, started=started, duration=duration)


def with_conversation(case: Case, messages: Iterable[dict[str, Any]]) -> Case:
    """Return the case with steps, input and answer from OpenAI- or Anthropic-style messages."""
    steps: list[Step] = []
    transcript = Transcript(steps.append)
    user_texts = []
    last_answer = None
    for index, raw in enumerate(messages):
        transcript.place = index
        message = _read_message(raw)
        if message.role == "assistant":
            reply = Reply(message, as_text(raw.get("model")), usage=_usage_of(raw))
            transcript.reply(reply, NO_TOOLS, None, None)
            last_answer = message.text or last_answer
        else:
            transcript.hear(message, None)
            if message.role == "user":
                user_texts.append(message.text)
    transcript.end(None)
    question = user_texts[0] if user_texts else ""
    return replace(
        case, steps=steps, input=case.input or question, answer=case.answer or last_answer
    )


def _read_message(raw: dict[str, Any]) -> Message:
    if "tool_calls" not in raw:
        for block in objects_in(raw.get("content")):
            if block.get("type") in ("tool_use", "tool_result"):
                return anthropic.read_message(raw)
    return openai.read_message(raw)


def _usage_of(raw: dict[str, Any]) -> Usage:
    if "usage" not in raw and "cost" not in raw:
        return NO_USAGE
    return usage_from({"usage": as_object(raw.get("usage")), "cost": raw.get("cost")})


class CaseStore:
    """Imported cases stay in memory without their texts, which wait in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the store)
        self._cache: dict[object, Case] = {}

    def close(self) -> None:
        self._file.close()

    def put(self, case: Case) -> Case:
        """Store a case, and return a light copy from which `whole` gets it back."""
        if not case.task:
            raise Broken("a result in it names no task", "Export it again.")
        for name in _TEXT_FIELDS:
            text = getattr(case, name)
            if text and len(text) > _MOST_CHARACTERS:
                case = replace(case, **{name: head_and_tail(text, _MOST_CHARACTERS)})
        offset = self._file.seek(0, os.SEEK_END)
        self._file.write(encode(replace(case, condition="")))  # The light copy keeps the condition.
        return replace(
            case,
            stored_at=offset,
            reason=short_reason(case),
            input="",
            expected=None,
            answer=None,
            output="",
            steps=[],
        )

    def cached(self, key: object, read: Callable[[], Case]) -> Case:
        """Store a case as `put` does, reading it only the first time that its key is seen."""
        if key not in self._cache:
            self._cache[key] = self.put(read())
        return self._cache[key]

    def whole(self, light: Case) -> Case:
        self._file.seek(light.stored_at)
        case = msgspec.json.decode(self._file.readline(), type=Case)
        return replace(case, condition=light.condition)


def short_reason(case: Case) -> str:
    """Return the first paragraph of the case's reason, as one line."""
    return one_line(case.reason.partition("\n\n")[0])
