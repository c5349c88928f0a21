"""This module shows a step, as one line or unfolded."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from rapidfuzz.distance import Prefix

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import duration
from passgrid.core.records.events import CALL_KINDS, Step, StepKind
from passgrid.core.records.steps import arguments_text, has_failed
from passgrid.tui.documents.passages import Passage, gist_of, lines_of, outline, passages_of
from passgrid.tui.lines import Line, clip
from passgrid.tui.paragraphs import Block, Fold, PagerParagraph, PagerPart, spanned

if TYPE_CHECKING:
    from passgrid.core.analysis.diagnosis.suspects import Suspect

INDENT = 6
_KIND_WIDTH = 7
_KIND_STYLES = {StepKind.TOOL: "running", StepKind.MODEL: "accent", StepKind.PROVIDER: "error"}
_COMMAND_KEYS = ("command", "cmd")
_PATH_KEYS = ("path", "file_path", "filename", "file")
_EXTENSION = lazy_regex(r"\.(\w+)$")
_SHOWN_FILE = lazy_regex(r"(?:cat|head|tail)(?: -[\w ]+)? (\S+)")
_BAD_EXIT = lazy_regex(r'(?:\{\s*"(?:exit_?code|return_?code)":\s*|<returncode>)(-?[1-9]\d{0,9})')
_GIST_BEFORE_A_DIFFERENCE = 12


def is_error(step: Step) -> bool:
    """Return whether the step failed, or ran a command that did."""
    if step.error or step.kind is StepKind.PROVIDER:
        return True
    if step.kind is not StepKind.TOOL:
        return False
    return has_failed(step) or _BAD_EXIT.match(step.text) is not None


def shown_number(steps: Sequence[Step], number: int) -> int:
    """Return the step whose line shows this one. A reply of only calls uses its first call's."""
    if not 0 < number < len(steps):
        return number
    step = steps[number - 1]
    is_silent = step.kind is StepKind.MODEL and not (step.text or step.error or step.fault)
    if is_silent and step.arguments is None and steps[number].kind in CALL_KINDS:
        return number + 1
    return number


def shown_numbers(steps: Sequence[Step]) -> list[int]:
    return [number for number in range(1, len(steps) + 1) if shown_number(steps, number) == number]


def suspicions_by_step(steps: Sequence[Step], suspects: Iterable[Suspect]) -> dict[int, str]:
    """Return what to say at each step that has a line. The likeliest suspect wins."""
    suspicions: dict[int, str] = {}
    for suspect in suspects:
        text = f"suspect: step {suspect.step}: {one_line(suspect.why, 400)}"
        suspicions.setdefault(shown_number(steps, suspect.step), text)
    return suspicions


class StepPart(PagerPart):
    fold = Fold.SHUT

    def __init__(self, steps: Sequence[Step], number: int, suspicion: str = "") -> None:
        """Take a step's number, from 1. `suspicion` says why it is a suspect, if it is one."""
        self.step = steps[number - 1]
        self.number = number
        self.place = f"step {number:,} of {len(steps):,}"
        self._digits = len(str(len(steps)))
        self._suspicion = suspicion
        shares_its_line = shown_number(steps, number - 1) == number
        self._reply = steps[number - 2] if shares_its_line else None  # That reply made this call.
        self._other: StepPart | None = None

    def contrast_with(self, other: StepPart) -> None:
        """Make the gist show the place where the two steps begin to differ."""
        self._other = other

    def blocks(self, fold: Fold, coloured: bool) -> Sequence[Block]:
        column = [self.headline(fold, self._amounts(), is_narrow=False)]
        if fold is not Fold.SHUT:
            column += self.suspect_lines() + self.body(fold, coloured)
        return [[column]]

    def headline(self, fold: Fold, margin: str = "", is_narrow: bool = True) -> PagerParagraph:
        step = self.step
        kind = one_line(step.name, 20) if step.kind is StepKind.MESSAGE else one_line(step.kind)
        if kind == "assistant":  # It is too long for its column.
            kind = "agent"
        gutter = [fold.sign, (f"{self.number:>{self._digits}} ", "muted")]
        if is_error(step):
            gutter.append(("✗ ", "bold fail"))
        elif self._suspicion:
            gutter.append(("▶ ", "bold flaky"))
        else:
            gutter.append(("  ", ""))
        kind_style = _KIND_STYLES.get(step.kind, "flaky")
        if not is_narrow:
            gutter.append((clip(kind, _KIND_WIDTH) + " ", kind_style))
        elif step.kind is not StepKind.TOOL:  # A tool's name says enough.
            gutter.append((clip(kind, _KIND_WIDTH).rstrip() + " ", kind_style))
        spans = self._gist() if fold is Fold.SHUT else self._title()
        headline = spanned(spans, gutter, margin)
        if self._suspicion:
            headline.background = "flaky/14"
        return headline

    def suspect_lines(self) -> list[PagerParagraph]:
        if not self._suspicion:
            return []
        return [PagerParagraph(self._suspicion, "flaky", [(" " * INDENT, "")])]

    def body(self, fold: Fold, coloured: bool) -> list[PagerParagraph]:
        lines = lines_of(self._arguments, fold, coloured, INDENT)
        outcome = lines_of(self._outcome, fold, coloured, INDENT)
        if self.step.kind in CALL_KINDS:
            for line in outcome:  # A bar sets what came back apart from what was sent.
                ((indent, _),) = line.gutter
                line.gutter = [(" " * (INDENT - 2), ""), ("│ ", "faint"), (indent[INDENT:], "")]
        return lines + outcome

    @cached_property
    def _arguments(self) -> list[Passage]:
        arguments = self.step.arguments
        if arguments is None:
            return []
        if isinstance(arguments, dict):
            return list(outline(arguments, self._file_language()))
        return passages_of(arguments)

    @cached_property
    def _outcome(self) -> list[Passage]:
        step = self.step
        passages = []
        if step.text:
            language = self._file_language() if step.kind in CALL_KINDS else "markdown"
            passages += passages_of(step.text, language)
        if step.error:
            passages += passages_of(step.error, style="fail")
        return passages

    def _command(self) -> str:
        arguments = self.step.arguments
        if isinstance(arguments, dict) and len(arguments) == 1:
            ((key, value),) = arguments.items()
            if key in _COMMAND_KEYS and isinstance(value, str):
                return value
        return ""

    def _file_language(self) -> str:
        """Return the extension of the file that the call reads or writes, if it names one."""
        arguments = self.step.arguments if isinstance(self.step.arguments, dict) else {}
        paths = [str(arguments[key])[-200:] for key in _PATH_KEYS if key in arguments]
        if shown := _SHOWN_FILE.fullmatch(self._command()[:300]):
            paths.append(shown[1])
        extension = _EXTENSION.search(paths[0]) if paths else None
        return extension[1] if extension else ""

    def _gist(self) -> Line:
        step = self.step
        failed = is_error(step)
        if difference := self._late_difference():
            name = one_line(step.name, 60) + " " if step.kind in CALL_KINDS else ""
            return [(name, "bold"), (difference, "fail" if failed else "")]
        if step.kind not in CALL_KINDS:
            text = one_line(step.error or step.text, 300)
            return [(text, "fail" if failed else "")] if text else [("(no text)", "faint")]
        spans = [(one_line(step.name, 60), "bold"), (self._call_gist(), "")]
        outcome = one_line(step.error) or gist_of(self._outcome, failed)
        if bad_exit := _BAD_EXIT.match(step.text):
            outcome = f"exit {bad_exit[1]}: {outcome}"
        if outcome:
            spans += [(" → ", "faint"), (outcome, "fail" if failed else "muted")]
        return spans

    @cached_property
    def _whole_line(self) -> str:
        sent = " ".join(passage.text for passage in self._arguments)
        received = " ".join(passage.text for passage in self._outcome)
        text = f"{sent} → {received}" if self.step.kind in CALL_KINDS else received
        return one_line(text, len(text) + 1)

    def _late_difference(self) -> str:
        """Return the line from where it differs, or "" if the usual gist shows the difference."""
        other = self._other
        if other is None or self._whole_line == other._whole_line:
            return ""
        if self.step.kind in CALL_KINDS and self.step.name != other.step.name:
            return ""
        start = Prefix.similarity(self._whole_line, other._whole_line) - _GIST_BEFORE_A_DIFFERENCE
        return "…" + self._whole_line[start : start + 300] if start > 0 else ""

    def _call_gist(self) -> str:
        if command := self._command():
            return f" $ {one_line(command, 300)}"
        arguments = self.step.arguments
        if not isinstance(arguments, dict):
            return f"({one_line(arguments_text(arguments), 300)})"
        pairs = []
        for key, value in arguments.items():
            if isinstance(value, str) and "\n" in value:
                pairs.append(f"{key}=<{count(len(value.splitlines()), 'line')}>")
            else:
                pairs.append(arguments_text({key: value}))
        return f"({one_line(', '.join(pairs), 300)})"

    def _title(self) -> Line:
        step = self.step
        name = "" if step.kind is StepKind.MESSAGE else one_line(step.name, 200)
        facts = []
        if self._reply:
            model = one_line(self._reply.name, 60) or "the model"
            facts.append(f"asked for by {model} in step {self.number - 1:,}")
        if step.tools:
            facts.append(count(len(step.tools), "tool") + " offered")
        if step.agent:
            facts.append(f"by {one_line(step.agent, 40)}")
        if step.fault:
            facts.append(f"injected fault: {one_line(step.fault, 40)}")
        return [(name, "bold"), (f"  {' · '.join(facts)}".rstrip(), "muted")]

    def _amounts(self) -> str:
        step = self.step
        amounts = []
        if step.fault:
            amounts.append("fault")
        on_this_line = [step, self._reply] if self._reply else [step]
        if tokens := sum(each.usage.tokens or 0 for each in on_this_line):
            amounts.append(f"{tokens:,} tok")
        if seconds := [each.duration for each in on_this_line if each.duration is not None]:
            amounts.append(duration(sum(seconds)))
        elif step.at is not None:
            amounts.append(f"at {duration(step.at)}")
        return " · ".join(amounts)
