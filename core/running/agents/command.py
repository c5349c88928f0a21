"""Run an agent that is a program, and read its answer from its standard output."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import anyio

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input import placeholders
from passgrid.core.input.provenance import is_script
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.records.values import as_text
from passgrid.core.running import verdicts
from passgrid.core.running.agents.base import Agent, Provided
from passgrid.core.running.agents.json_paths import (
    JsonPath,
    NotFound,
    json_path,
    note_missing_cost,
    record_cost,
)
from passgrid.core.running.agents.locating import locate
from passgrid.core.running.context import crashes
from passgrid.core.running.context.log import TrialLog, following_steps
from passgrid.core.running.context.messages import Verdict
from passgrid.core.running.context.output import KEPT_BYTES, OutputBuffer
from passgrid.core.running.sandbox.sandbox import Sandbox

_SEVERAL_COSTS = (
    "--cost-path finds a cost in several JSON lines of a trial. The last is taken as the total; "
    "they are not added up."
)
_MOST_BYTES_READ_ON_THE_LOOP = 2**14  # More could hold up the other trials.

# An indented bracket may be a part of something larger, so only the first may be indented.
_OPENING = lazy_regex(r"(?:\A[\ufeff \t]*|(?<=\n))([{\[])")
# Log lines open with brackets too, as in "[INFO]" or "{'a': 1}", but not like this.
_SURELY_JSON = lazy_regex(r'(\[\s*)?\{\s*("|\Z)')
_END_OF_LINE = lazy_regex(r"[ \t]*(\n|\Z)")
_BROKEN = object()
_DECODER = json.JSONDecoder()


class CommandAgent(Agent):
    runs_on_cluster = True
    clean_exit_passes = True
    takes_whole_conversation = True
    judges_itself = True
    sees_trial_env = True

    def __init__(self, agent: AgentSettings, settings: Settings, provided: Provided) -> None:
        folder = Path(settings.folder)
        words = agent.command
        self.label = shlex.join(words)
        self.scripts = [folder / word for word in words if is_script(word, folder)]
        self.fields = placeholders.names_in(words)
        self._command = locate(words, settings, is_agent=True)
        self._error_codes = settings.error_exit
        self._answer_path = json_path("--answer-path", agent.answer_path)
        self._cost_path = json_path("--cost-path", agent.cost_path)

    async def run(self, sandbox: Sandbox) -> Verdict | None:
        log = sandbox.log
        with following_steps(sandbox.steps_file, log):
            code = await sandbox.run(self._command, (log.stdout, log.stderr), stdin=log.task.input)
        log.exit_code = code
        log.answer = log.stdout.text()
        problem = None
        if self._answer_path or self._cost_path:
            printed = await _printed_json(log.stdout)
            self._take_cost(printed, sandbox)
            problem = self._take_answer(printed, log)
        if code != 0:
            stderr = log.stderr.ending(crashes.EXAMINED_BYTES)
            return verdicts.of_exit(code, stderr, log.answer or "", self._error_codes)
        if problem:
            return verdicts.of_missing_answer(str(problem))
        return None

    def _take_cost(self, printed: PrintedJson, sandbox: Sandbox) -> None:
        if self._cost_path is None:
            return
        try:
            costs = printed.values_at(self._cost_path)
        except NotFound as problem:
            note_missing_cost(sandbox, str(problem))
            return
        if len(costs) > 1:
            sandbox.notice(_SEVERAL_COSTS)
        record_cost(sandbox, costs[-1])

    def _take_answer(self, printed: PrintedJson, log: TrialLog) -> NotFound | None:
        """Set the answer, or return the problem if there is no answer at the path."""
        if self._answer_path is None:
            return None
        try:
            log.answer = as_text(printed.values_at(self._answer_path)[-1])
        except NotFound as problem:
            return problem
        return None


AGENT = CommandAgent


async def _printed_json(stdout: OutputBuffer) -> PrintedJson:
    if stdout.size <= _MOST_BYTES_READ_ON_THE_LOOP:
        return PrintedJson(stdout)
    # The command has ended in time, so its deadline must not pass while we read.
    with anyio.CancelScope(shield=True):
        printed = await anyio.to_thread.run_sync(PrintedJson, stdout)
    return printed


class PrintedJson:
    """This class finds the JSON objects and lists that have lines of an output to themselves.

    Only documents after the last gap count. A gap is broken JSON, or the middle of a long output.
    It may have held a later value, so an earlier one could be out of date.
    """

    def __init__(self, output: OutputBuffer) -> None:
        self._documents: list[Any] = []
        self._gap = ""
        if output.cut:
            self._gap = (
                f"only the last {KEPT_BYTES >> 20} MB of an output over "
                f"{KEPT_BYTES >> 19} MB is read"
            )
            _, line_break, whole_lines = output.ending(KEPT_BYTES).partition("\n")
            text = line_break + whole_lines
        else:
            text = output.text()
        for document in _documents_in(text.replace("\r", "\n")):
            if document is _BROKEN:
                self._documents.clear()
                self._gap = "the output has JSON that is broken or cut short"
            else:
                self._documents.append(document)

    def values_at(self, path: JsonPath) -> list[Any]:
        """Return the value of each document that has one, in order, or raise `NotFound`."""
        values = []
        nearest_miss = NotFound(f"{path.option} finds no JSON on standard output")
        for document in self._documents:
            try:
                values.append(path.find(document))
            except NotFound as miss:
                if miss.depth >= nearest_miss.depth:
                    nearest_miss = miss
        if values:
            return values
        if not self._gap:
            raise nearest_miss
        if self._documents:
            raise NotFound(f"{nearest_miss} ({self._gap})")
        raise NotFound(f"{path.option} finds nothing, since {self._gap}")


class _Decoded(NamedTuple):
    document: Any  # This is `_BROKEN` if the text is not JSON.
    end: int  # The document ended here, or stopped being JSON.


def _documents_in(text: str) -> Iterator[Any]:
    position = 0
    while opening := _OPENING.search(text, position):
        start = opening.start(1)
        document, end = _decode(text, start)
        if document is not _BROKEN and _END_OF_LINE.match(text, end):
            yield document
        elif _SURELY_JSON.match(text, start):
            yield _BROKEN
        position = max(end, start + 1)


def _decode(text: str, start: int) -> _Decoded:
    """Decode ever more lines until a document is whole or goes wrong.

    A decoding error takes time in proportion to the text before it, so decoding in place would
    make a long log quadratic.
    """
    size = 1
    while True:
        stop = text.find("\n", start + size)
        if stop < 0:
            stop = len(text)
        lines = text[start:stop]
        try:
            document, length = _DECODER.raw_decode(lines)
        except json.JSONDecodeError as error:
            if error.pos < len(lines) or stop == len(text):
                return _Decoded(_BROKEN, start + error.pos)
        except (ValueError, RecursionError):  # A number is too long, or the nesting too deep.
            return _Decoded(_BROKEN, stop)
        else:
            return _Decoded(document, start + length)
        size = 2 * len(lines)
