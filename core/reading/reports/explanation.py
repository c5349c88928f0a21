"""An explanation as sections, and those as text and Markdown."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from passgrid.core.base.text import aligned, count, one_line, printable
from passgrid.core.base.units import percent
from passgrid.core.reading.diagnosis.blame import PARTIES
from passgrid.core.reading.diagnosis.explanation import Explanation, ModeRate
from passgrid.core.reading.diagnosis.measures.base import NEEDS_STEPS, Finding
from passgrid.core.reading.reports.markdown import code, markdown_table
from passgrid.core.reading.reports.text import span, wrapped
from passgrid.core.vocabulary.events import DEFAULT_CONDITION

MOST_ROWS = 12
_PLAIN = re.compile(r"(?:[^\W_]|[,.:;()%'+–×-])*")
_EXAMPLES = 3
_MODES_AT_A_GLANCE = 5


class Section(NamedTuple):
    title: str
    summary: str
    table: list[list[str]]
    known: bool = True  # Otherwise the summary says what is missing.

    @property
    def rows(self) -> list[list[str]]:
        """The table cut to size, with its titles. Empty where it has nothing else."""
        rows = [[one_line(cell, 70) for cell in row] for row in self.table[: MOST_ROWS + 1]]
        if (left := len(self.table) - len(rows)) > 0:
            rows.append([f"and {left:,} more", *[""] * (len(rows[0]) - 1)])
        return rows if len(rows) > 1 else []


def headline(found: Explanation) -> str:
    tasks = len({facts.slot.task for facts in found.failing})
    text = f"{len(found.failing):,} of {count(len(found.trials), 'trial')} failed"
    text += f", in {count(tasks, 'task')}." if tasks else "."
    if (conditions := found.state.conditions) != [DEFAULT_CONDITION]:
        text += f" This is the condition {one_line(conditions[found.condition], 40)}"
        text += "; SOURCE#name picks another." if len(conditions) > 1 else "."
    return text


def examples(found: Explanation, finding: Finding) -> str:
    shown = [found.label(*pointer) for pointer in finding.trials[:_EXAMPLES]]
    left = len(finding.trials) - len(shown)
    return ", ".join(shown) + f" and {left:,} more" * bool(left)


def flips_sentence(found: Explanation) -> str:
    parties, flips = Counter(flip.party for flip in found.flips), count(len(found.flips), "flip")
    said = [f"the {each} in {parties[each]:,}" for each in PARTIES[:-1] if parties[each]]
    if not said:
        return f"Nothing that was recorded explains the {flips}." * bool(parties)
    unexplained = f" Nothing explains the other {parties['none']:,}." * bool(parties["none"])
    return f"Of {flips}, the evidence points at {', '.join(said)}.{unexplained}"


def _mode_table(modes: Sequence[ModeRate]) -> list[list[str]]:
    return [["Mode", "Group", "Trials", "Rate", "Interval"]] + [
        [each.mode, each.group, f"{each.trials:,}", percent(each.rate), span(each.interval)]
        for each in modes
    ]


def _at_a_glance(found: Explanation) -> list[Section]:
    modes = Section("Failure modes", "", _mode_table(found.modes[:_MODES_AT_A_GLANCE]))
    asked_for = [each for each in sections(found) if each.known and each.title in _asked_for(found)]
    return [modes] * bool(found.modes) + asked_for


def _asked_for(found: Explanation) -> list[str]:
    """What the user paid extra to learn is shown without a further step."""
    titles = ["Under faults", "Where the flips come from", "Reflection"]
    titles += ["Test validity"] * bool(found.regraded or found.checks.empty)
    return titles + ["MAST's modes"] * (found.checks.judged is not None)


def sections(found: Explanation) -> list[Section]:
    judged = found.checks.judged
    by_whom = "By rule, as shares of the failures. --judge-model labels all 14."
    if judged is None and not found.mast_modes:
        by_whom = "No rule finds one. --judge-model has a model label the failures."
    if judged is not None:
        by_whom = (
            f"Model-labelled by {found.checks.judge}, as shares of {count(len(judged), 'failure')}."
        )
    places = [["Failures", "Where", "For example"]] + [
        [f"{each.failures:,}", where, found.label(*each.trials[0])]
        for where, each in found.places.items()
    ]
    suspects = "Each failure's first suspect. A suspect is not a proven cause."
    return [
        Section(
            "Suspect steps", suspects if found.has_calls else NEEDS_STEPS, places, found.has_calls
        ),
        Section(
            "Failure modes",
            "A trial counts under each mode that it shows.",
            _mode_table(found.modes),
        ),
        Section(
            "MAST's modes", by_whom, _mode_table(found.mast_modes), bool(judged or found.mast_modes)
        ),
        *(Section(m.title, m.summary, m.table, m.data is not None) for m in found.measures),
    ]


def _section_lines(section: Section, width: int) -> Iterator[str]:
    yield from ("", section.title)
    yield from textwrap.wrap(
        one_line(section.summary, 1000), width, initial_indent="  ", subsequent_indent="  "
    )
    yield from (f"  {line}".rstrip() for line in aligned(section.rows))


def as_text(found: Explanation, remarks: Sequence[str], full: bool, width: int = 100) -> str:
    header = found.state.header
    lines = [one_line(header.name, 80) + " (simulated agent and costs)" * header.simulated]
    lines.append(headline(found))
    for number, finding in enumerate(found.findings, 1):
        see = f"See {examples(found, finding)}." * bool(finding.trials)
        lines.append("")
        for start, text in ((f"{number}. ", finding.text), ("   ", finding.evidence), ("   ", see)):
            lines += textwrap.wrap(
                one_line(text, 600),
                width,
                initial_indent=start,
                subsequent_indent="   ",
                break_on_hyphens=False,
            )
    lines += ["", *wrapped(flips_sentence(found), width)] * bool(found.flips)
    shown = sections(found) if full else _at_a_glance(found)
    lines += [line for each in shown if each.known for line in _section_lines(each, width)]
    if unknown := [each for each in shown if not each.known]:
        lines += ["", "Not measured"]
        lines += [
            f"  {line}"
            for each in unknown
            for line in wrapped(f"{each.title}: {each.summary}", width - 2)
        ]
    closing = [*[NEEDS_STEPS] * (bool(found.failing) and not (found.has_calls or full)), *remarks]
    closing += ["--full shows every table."] * (not full)
    lines += ["", *(line for text in closing for line in wrapped(text, width))]
    return printable("\n".join(lines).rstrip())


def as_markdown(found: Explanation, remarks: Sequence[str], full: bool) -> str:
    header = found.state.header
    simulated = " (simulated agent and costs)" * header.simulated
    lines = [f"### Why {code(header.name)} fails{simulated}", "", _as_words(headline(found)), ""]
    for number, finding in enumerate(found.findings, 1):
        lines.append(f"{number}. **{_as_words(finding.text)}**")
        lines += [
            f"   - {_as_words(text)}"
            for text in (finding.evidence, examples(found, finding))
            if text
        ]
    lines += ["", flips_sentence(found), "", *(f"- {code(text, 600)}" for text in remarks), ""]
    for each in sections(found) if full else _at_a_glance(found):
        lines += [
            f"<details><summary>{each.title}{'' if each.known else ': not measured'}</summary>"
        ]
        lines += ["", _as_words(each.summary), ""]
        if rows := each.rows:
            lines += markdown_table(
                rows[0], [[_as_words(cell) for cell in row] for row in rows[1:]]
            )
        lines += ["</details>", ""]
    return "\n".join(lines).rstrip()


def _as_words(sentence: str) -> str:
    """A sentence may hold users' names for things. Any word that could be markup is set as code."""
    shown = []
    for word in one_line(sentence, 1000).split():
        bare = word.rstrip(",.;:")
        is_plain = _PLAIN.fullmatch(bare) and "www." not in bare
        shown.append(word if is_plain else code(bare.replace("`", "")) + word[len(bare) :])
    return " ".join(shown)
