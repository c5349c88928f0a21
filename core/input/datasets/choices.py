"""Read multiple-choice tasks: their options, the right one, and how the agent is asked."""

from __future__ import annotations

import re
from collections.abc import Callable
from string import ascii_uppercase
from typing import Any, NamedTuple

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import name_key
from passgrid.core.input.datasets.columns import Cells, Sheet, cell
from passgrid.core.input.tasks import STANDARD_FIELDS
from passgrid.core.records.events import Choices, Task
from passgrid.core.records.values import as_text, structure_in

OPTION_LISTS = ("choices", "options", "endings", "answerchoices")
_ONE_OPTION = lazy_regex(r"(?:(?:option|choice|answer|op)?([a-j])|(?:option|choice)(\d))")
_HOW_TO_ANSWER = 'End your reply with "Answer: " and the label of one option.'


class _Question(NamedTuple):
    texts: dict[str, str]  # The key is the option's label.
    columns: list[str]
    key: Any  # This is the expected answer, as the file has it.


class _Reading(NamedTuple):
    """A reading is one way in which a file can name the right option."""

    label_of: Callable[[_Question], str | None]
    wording: str


def _by_letter(question: _Question) -> str | None:
    label = as_text(question.key).strip().strip("().").upper()
    return label if label in question.texts else None


def _by_text(question: _Question) -> str | None:
    key = as_text(question.key).strip()
    return next((label for label, text in question.texts.items() if text == key), None)


def _by_place(question: _Question, first: int) -> str | None:
    places = {str(place): label for place, label in enumerate(question.texts, first)}
    # pandas writes the whole numbers of a column that has a gap as 1.0.
    return places.get(as_text(question.key).strip().removesuffix(".0"))


_READINGS = {
    "letter": _Reading(_by_letter, "its label"),
    "text": _Reading(_by_text, "its text"),
    "from-0": _Reading(lambda question: _by_place(question, 0), "its place, counted from 0"),
    "from-1": _Reading(lambda question: _by_place(question, 1), "its place, counted from 1"),
}


def find_choices(sheet: Sheet, choice_key: str | None) -> list[Choices | None]:
    """Return each row's options. They count only if every expected answer names one."""
    key_column = sheet.first_column(STANDARD_FIELDS["expected"])
    columns = _option_columns(sheet)
    nothing: list[Choices | None] = [None] * len(sheet.rows)
    if choice_key == "none" or not key_column or not columns:
        return nothing
    by_row = [_question_in(row, columns, key_column) for row in sheet.rows]
    questions = [question for question in by_row if question]
    if not questions:
        return nothing

    fitting = _fitting_readings(questions)
    if choice_key:
        if choice_key not in fitting:
            raise PassgridError(
                f"not every expected answer names an option by {_READINGS[choice_key].wording}",
                "Correct the answers, or leave out --choice-key.",
            )
        fitting = {choice_key: fitting[choice_key]}
    elif _is_counted_from_zero(sheet, questions) and "from-0" in fitting:
        fitting = {"from-0": fitting["from-0"]}
    is_ambiguous = len(set(fitting.values())) > 1
    is_asked_by_the_user = any(name_key(column) in sheet.placeholders for column in columns)
    if not fitting or (is_ambiguous and is_asked_by_the_user):
        return nothing
    if is_ambiguous:
        ways = " or by ".join(_READINGS[name].wording for name in fitting)
        raise PassgridError(
            f"the expected answers may name one of the choices by {ways}",
            f"Say which with --choice-key {' or '.join(fitting)}.",
        )

    name = next(iter(fitting))
    sheet.notes.append(
        f"Read as multiple choice, with the right option named by {_READINGS[name].wording}. "
        "--choice-key changes that."
    )
    labels = iter(fitting[name])
    return [
        Choices(question.texts, next(labels), question.columns) if question else None
        for question in by_row
    ]


def with_options_shown(task: Task) -> Task:
    """Return the task as it is put to an agent that does not read the options itself."""
    assert task.choices
    options = "\n".join(f"{label}) {text}" for label, text in task.choices.texts.items())
    asked = f"{task.input}\n\n{options}\n\n{_HOW_TO_ANSWER}"
    return replace(task, input=asked, expected=task.choices.right)


def _option_columns(sheet: Sheet) -> list[str]:
    """Return the one column that lists the options, or else a column for each."""
    if column := sheet.first_column(OPTION_LISTS):
        return [column]
    columns = sheet.columns
    keys = sorted(key for key in columns if _ONE_OPTION.fullmatch(key))
    if len(keys) < 2 or keys[0][-1] not in "a01":
        return []
    return [columns[key] for key in keys]


def _question_in(row: Cells, columns: list[str], key_column: str) -> _Question | None:
    if len(columns) == 1:
        texts = _options_in(structure_in(cell(row, columns[0])))
    else:
        cells = [as_text(cell(row, column)).strip() for column in columns]
        texts = {label: text for label, text in _options_in(cells).items() if text}
    if len(texts) < 2:
        return None
    return _Question(texts, columns, cell(row, key_column))


def _options_in(value: Any) -> dict[str, str]:
    """Read a list of texts, an object by label, or ARC's labels and texts."""
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        pairs = [(item.get("label"), item.get("text")) for item in value]
    elif isinstance(value, list) and len(value) <= len(ascii_uppercase):
        pairs = [_without_own_label(*pair) for pair in zip(ascii_uppercase, value, strict=False)]
    elif isinstance(value, dict) and isinstance(value.get("label"), list):
        texts = value.get("text")
        pairs = list(zip(value["label"], texts if isinstance(texts, list) else [], strict=False))
    elif isinstance(value, dict):
        pairs = list(value.items())
    else:
        return {}
    options = {as_text(label).strip().upper(): as_text(text).strip() for label, text in pairs}
    return options if all(label.isalnum() and len(label) <= 2 for label in options) else {}


def _without_own_label(label: str, option: Any) -> tuple[Any, Any]:
    """Remove the label that some files write in their lists, as in "B) Jupiter"."""
    return label, re.sub(rf"^\(?{label}\) ?", "", as_text(option))


def _fitting_readings(questions: list[_Question]) -> dict[str, tuple[str, ...]]:
    """Return the right labels under each reading that every question allows."""
    fitting = {}
    for name, reading in _READINGS.items():
        labels = tuple(filter(None, map(reading.label_of, questions)))
        if len(labels) == len(questions):
            fitting[name] = labels
    return fitting


def _is_counted_from_zero(sheet: Sheet, questions: list[_Question]) -> bool:
    """Return whether answers are indexes, as bare JSON numbers and a `label` column are."""
    if any(label.isdigit() for question in questions for label in question.texts):
        return False
    is_integer = all(type(question.key) in (int, float) for question in questions)
    return is_integer or sheet.first_column(("label", "answerindex")) is not None
