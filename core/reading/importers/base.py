"""What every importer is given, and what it shares with the others."""

from __future__ import annotations

import copy
import math
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.text import listing, one_line
from passgrid.core.input.chat import anthropic, openai
from passgrid.core.input.chat.messages import Message, Reply, objects, table
from passgrid.core.input.chat.transcript import NO_TOOLS, Transcript
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.vocabulary.events import NO_USAGE, Case, Outcome, Step
from passgrid.core.vocabulary.steps import amount, usage_from
from passgrid.core.vocabulary.values import as_text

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


@dataclass
class Batch:
    """One run of another tool: usually one file. Its importer fills this in."""

    path: Path
    import_options: ImportOptions
    # Takes a way to read one case, and a key under which it need not be read again.
    keep: Callable[[Callable[[], Case], object], Case]
    one_attempt: bool = False  # It is known to hold one run of each case.
    tool: str = ""
    name: str = ""
    agent: str = ""
    identity: str = ""  # A later batch with the same identity replaces this one.
    cases: list[Case] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    planned_tasks: list[str] = field(default_factory=list)
    planned_rounds: int = 0
    finished: bool | None = None  # None where the format has no mark for its end.

    def add(self, case: Case) -> None:
        self.cases.append(self.keep(lambda: case, None))

    def only(self, condition: str) -> Batch:
        narrowed = copy.copy(self)
        narrowed.cases = [case for case in self.cases if case.condition == condition]
        narrowed.identity = f"{self.identity or self.path}#{condition}"
        return narrowed

    def scored(self, case: Case, value: object) -> Case:
        """The case with the verdict that a word, a boolean or a score stands for."""
        found, threshold = read_verdict(value), self.import_options.threshold
        if found is None:
            raise PassgridError(
                f"'{one_line(as_text(value), 40)}' is not a verdict",
                "Use pass, fail or a score, or pick another with --scorer or --outcome-column.",
            )
        if isinstance(found, Outcome):
            return replace(case, outcome=found)
        if threshold is None and found > 1:
            raise PassgridError(
                f"'{one_line(case.task, 40)}' scores {found:g}, so scores are not from 0 to 1",
                "Give the lowest score that passes with --threshold.",
            )
        return replace(case, outcome=self.import_options.outcome_of(found), score=found)

    def choose(self, scores: Mapping[str, Any], usual: str = "") -> Any:
        """The one score that decides, from a map that may hold more maps."""
        flat = {
            f"{name}.{inner}" if inner else name: item
            for name, value in scores.items()
            for inner, item in (value.items() if isinstance(value, dict) else [("", value)])
        }
        wanted = self.import_options.scorer
        if wanted is None and (len(flat) <= 1 or usual in flat):
            return flat.get(usual, next(iter(flat.values()), None))
        named = [name for name in flat if wanted in (name, *name.split(".", 1))]
        if len(named) == 1 or not flat:
            return flat[named[0]] if flat else None
        cause = f"it has no one score '{wanted}'" if wanted else "it has several scores"
        hint = suggest(wanted, flat) if wanted else ""
        raise PassgridError(cause, f"{hint}Choose with --scorer: {listing(flat, 12)}.")


def read_verdict(value: object) -> Outcome | float | None:
    if value is None or isinstance(value, bool):
        return {None: Outcome.ERROR, True: Outcome.PASS, False: Outcome.FAIL}[value]
    text = unicodedata.normalize("NFKC", as_text(value)).strip("\ufe0f \t").lstrip("'").casefold()
    if (word := _WORDS.get(text.rstrip("."))) is not None:
        return word
    try:
        number = float(text.removesuffix("%").replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return number / (100 if text.endswith("%") else 1) if math.isfinite(number) else None


def moment(value: object) -> float | None:
    """Seconds since 1970. A time without a zone is read as UTC."""
    if (number := amount(value, 1e14)) is not None:
        return number / 1000 if number > 1e11 else number
    try:
        parsed = datetime.fromisoformat(as_text(value).strip())
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def timed(case: Case, start: object, end: object) -> Case:
    began, ended = moment(start), moment(end)
    took = amount(ended - began) if began and ended else None
    return replace(case, started=began, duration=took)


def with_conversation(case: Case, messages: Iterable[dict[str, Any]]) -> Case:
    """The case with steps, input and answer from OpenAI- or Anthropic-style messages."""
    steps: list[Step] = []
    transcript, heard = Transcript(steps.append), list[Message]()
    for transcript.place, raw in enumerate(messages):
        blocks = () if "tool_calls" in raw else objects(raw.get("content"))
        uses_blocks = blocks and any(b.get("type") in ("tool_use", "tool_result") for b in blocks)
        message = (anthropic if uses_blocks else openai).read_message(raw)
        if message.role == "assistant":
            usage = NO_USAGE
            if "usage" in raw or "cost" in raw:
                usage = usage_from({"usage": table(raw.get("usage")), "cost": raw.get("cost")})
            transcript.reply(
                Reply(message, as_text(raw.get("model")), usage=usage), NO_TOOLS, None, None
            )
        else:
            transcript.hear(message, None)
        heard.append(message)
    transcript.end(None)
    asked = next((message.text for message in heard if message.role == "user"), "")
    said = next((m.text for m in reversed(heard) if m.role == "assistant" and m.text), None)
    return replace(case, steps=steps, input=case.input or asked, answer=case.answer or said)
