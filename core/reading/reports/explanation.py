"""The text and Markdown of `explain`, and the sections that the screen and HTML also show."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from passgrid.core.base.text import aligned, command_line, count, one_line, printable
from passgrid.core.base.units import percent
from passgrid.core.reading.diagnosis.blame import Party
from passgrid.core.reading.diagnosis.explanation import Explanation, ModeRate
from passgrid.core.reading.diagnosis.measures.base import NEEDS_STEPS, Finding, Measure
from passgrid.core.reading.reports.markdown import code, markdown_table
from passgrid.core.reading.reports.text import simulated_label, span, wrapped
from passgrid.core.vocabulary.events import DEFAULT_CONDITION

MOST_ROWS = 12
_EXAMPLES = 3
_MODES_AT_A_GLANCE = 5
_NOT_MARKUP = re.compile(r"(?:[^\W_]|[,.:;()%'+–×-])*")


class Section(NamedTuple):
    title: str
    summary: str
    table: list[list[str]]  # The first row holds the titles.
    known: bool = True  # If not, it was not measured, and the summary says what is missing.

    @property
    def rows(self) -> list[list[str]]:
        """The table cut to size, with its titles. Empty if it has only titles."""
        if len(self.table) < 2:
            return []
        rows = [[one_line(cell, 70) for cell in row] for row in self.table[: MOST_ROWS + 1]]
        left_out = len(self.table) - len(rows)
        if left_out:
            blank_cells = [""] * (len(rows[0]) - 1)
            rows.append([f"and {left_out:,} more", *blank_cells])
        return rows


def headline(explanation: Explanation) -> str:
    text = f"{len(explanation.failing):,} of {count(len(explanation.trials), 'trial')} failed"
    if failing_tasks := {facts.slot.task for facts in explanation.failing}:
        text += f", in {count(len(failing_tasks), 'task')}"
    conditions = explanation.state.conditions
    if conditions != [DEFAULT_CONDITION]:
        text += f". This is the condition {one_line(conditions[explanation.condition], 40)}"
    if len(conditions) > 1:
        text += "; SOURCE#name picks another"
    return f"{text}."


def examples(explanation: Explanation, finding: Finding) -> str:
    """Name the first few trials behind a finding."""
    shown = finding.trials[:_EXAMPLES]
    text = ", ".join(explanation.label(pointer.slot, pointer.step) for pointer in shown)
    if left_out := len(finding.trials) - len(shown):
        text += f" and {left_out:,} more"
    return text


def flips_sentence(explanation: Explanation) -> str:
    """Say how many flips are blamed on each party. Empty if there are no flips."""
    if not explanation.flips:
        return ""
    flips = count(len(explanation.flips), "flip")
    by_party = Counter(flip.party for flip in explanation.flips)
    unexplained = by_party.pop(Party.NONE, 0)
    if not by_party:
        return f"Nothing that was recorded explains the {flips}."
    shares = [f"the {party} in {by_party[party]:,}" for party in Party if party in by_party]
    sentence = f"Of {flips}, the evidence points at {', '.join(shares)}."
    if unexplained:
        sentence += f" Nothing explains the other {unexplained:,}."
    return sentence


def advice_on_the_rest(explanation: Explanation) -> str:
    """What to do about the failures in which nothing stands out. Empty if there are none."""
    if not explanation.unexplained:
        return ""
    state = explanation.state
    text = f"Nothing stands out in the steps of {count(len(explanation.unexplained), 'failure')}."
    if not state.settings.get("tape"):
        return f"{text} `passgrid bisect` finds the step by experiment, in a run made with --tape."
    task, attempt, condition = state.names(explanation.unexplained[0])
    words = ["passgrid", "bisect", state.header.id, f"--task={task}", f"--attempt={attempt}"]
    if condition != DEFAULT_CONDITION:
        words.append(f"--condition={condition}")
    return f"{text} To find the step by experiment: {command_line(*words)}"


def sections(explanation: Explanation) -> list[Section]:
    """Every section, including those that could not be measured."""
    modes = Section(
        "Failure modes",
        "A trial counts under each mode that it shows.",
        _mode_table(explanation.modes),
    )
    measures = [_measure_section(measure) for measure in explanation.measures]
    return [_suspects_section(explanation), modes, _mast_section(explanation), *measures]


def _short_sections(explanation: Explanation) -> list[Section]:
    """The sections shown without `--full`: the main modes, and what the user paid extra for."""
    shown = []
    if explanation.modes:
        table = _mode_table(explanation.modes[:_MODES_AT_A_GLANCE])
        shown.append(Section("Failure modes", "", table))
    if explanation.checks.judged:
        shown.append(_mast_section(explanation))
    paid_for = {"faults", "variance", "reflection"}
    if explanation.regrades or explanation.checks.empty:
        paid_for.add("validity")
    for measure in explanation.measures:
        if measure.key in paid_for and measure.data is not None:
            shown.append(_measure_section(measure))
    return shown


def _suspects_section(explanation: Explanation) -> Section:
    table = [["Failures", "Where", "For example"]]
    for what, finding in explanation.findings_by_suspect.items():
        example = finding.trials[0]
        table.append([f"{finding.failures:,}", what, explanation.label(example.slot, example.step)])
    summary = NEEDS_STEPS
    if explanation.has_calls:
        summary = "Each failure's first suspect. Only `bisect` can show that one is the cause."
    return Section("Suspect steps", summary, table, known=explanation.has_calls)


def _mast_section(explanation: Explanation) -> Section:
    checks = explanation.checks
    if checks.judged is not None:
        failures = count(len(checks.judged), "failure")
        summary = f"Model-labelled by {checks.judge}, as shares of {failures}."
    elif explanation.mast_modes:
        summary = "By rule, as shares of the failures. --judge-model labels all 14."
    else:
        summary = "No rule finds one. --judge-model has a model label the failures."
    known = bool(checks.judged or explanation.mast_modes)
    return Section("MAST's modes", summary, _mode_table(explanation.mast_modes), known)


def _measure_section(measure: Measure) -> Section:
    return Section(measure.title, measure.summary, measure.table, known=measure.data is not None)


def _mode_table(modes: Sequence[ModeRate]) -> list[list[str]]:
    table = [["Mode", "Group", "Trials", "Rate", "Interval"]]
    for mode in modes:
        table.append(
            [mode.mode, mode.group, f"{mode.trials:,}", percent(mode.rate), span(mode.interval)]
        )
    return table


def as_text(explanation: Explanation, remarks: Sequence[str], full: bool, width: int = 100) -> str:
    name = one_line(explanation.state.header.name, 80)
    lines = [name + simulated_label(explanation.state.header), headline(explanation)]
    for number, finding in enumerate(explanation.findings, 1):
        lines.append("")
        lines += _finding_lines(finding.text, width, first_indent=f"{number}. ")
        lines += _finding_lines(finding.evidence, width)
        if finding.trials:
            lines += _finding_lines(f"See {examples(explanation, finding)}.", width)
    if explanation.flips:
        lines.append("")
        lines += wrapped(flips_sentence(explanation), width)
    if advice := advice_on_the_rest(explanation):
        lines += ["", advice.replace(". ", ".\n", 1)]  # Not wrapped, so that it can be copied.

    shown = sections(explanation) if full else _short_sections(explanation)
    for section in shown:
        if section.known:
            lines += _section_lines(section, width)
    if not_measured := [section for section in shown if not section.known]:
        lines += ["", "Not measured"]
        for section in not_measured:
            for line in wrapped(f"{section.title}: {section.summary}", width - 2):
                lines.append(f"  {line}")

    closing = list(remarks)
    if not full:
        if explanation.failing and not explanation.has_calls:
            closing.insert(0, NEEDS_STEPS)
        closing.append("--full shows every table.")
    lines.append("")
    for remark in closing:
        lines += wrapped(remark, width)
    return printable("\n".join(lines).rstrip())


def _finding_lines(text: str, width: int, first_indent: str = "   ") -> list[str]:
    return textwrap.wrap(
        one_line(text, 600),
        width,
        initial_indent=first_indent,
        subsequent_indent="   ",
        break_on_hyphens=False,
    )


def _section_lines(section: Section, width: int) -> list[str]:
    lines = ["", section.title]
    summary = one_line(section.summary, 1000)
    lines += textwrap.wrap(summary, width, initial_indent="  ", subsequent_indent="  ")
    lines += [f"  {line}".rstrip() for line in aligned(section.rows)]
    return lines


def as_markdown(explanation: Explanation, remarks: Sequence[str], full: bool) -> str:
    header = explanation.state.header
    title = f"### Why {code(header.name)} fails{simulated_label(header)}"
    lines = [title, "", _without_markup(headline(explanation)), ""]
    for number, finding in enumerate(explanation.findings, 1):
        lines.append(f"{number}. **{_without_markup(finding.text)}**")
        for detail in (finding.evidence, examples(explanation, finding)):
            if detail:
                lines.append(f"   - {_without_markup(detail)}")
    lines += ["", flips_sentence(explanation), ""]
    lines += [_without_markup(advice_on_the_rest(explanation)), ""]
    lines += [f"- {code(remark, 600)}" for remark in remarks]
    lines.append("")
    shown = sections(explanation) if full else _short_sections(explanation)
    for section in shown:
        lines += _markdown_section(section)
    return "\n".join(lines).rstrip()


def _markdown_section(section: Section) -> list[str]:
    title = section.title if section.known else f"{section.title}: not measured"
    lines = [f"<details><summary>{title}</summary>", "", _without_markup(section.summary), ""]
    if rows := section.rows:
        body = [[_without_markup(cell) for cell in row] for row in rows[1:]]
        lines += markdown_table(rows[0], body)
    lines += ["</details>", ""]
    return lines


def _without_markup(sentence: str) -> str:
    """Set as code each word that Markdown could act on. Sentences may quote users' names."""
    words = []
    for word in one_line(sentence, 1000).split():
        bare = word.rstrip(",.;:")
        if _NOT_MARKUP.fullmatch(bare) and "www." not in bare:
            words.append(word)
        else:
            punctuation = word[len(bare) :]
            words.append(code(bare.replace("`", "")) + punctuation)
    return " ".join(words)
