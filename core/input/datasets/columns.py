"""Find the input and the expected answer under the names that data sets give them."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.text import listing, name_key, one_line
from passgrid.core.input.tasks import STANDARD_FIELDS
from passgrid.core.records.values import structure_in

# These names serve where a file has none of `STANDARD_FIELDS`. The first that it has wins.
_INPUT_NAMES = (
    "inputs problem problemstatement instruction query userinput questionstem messages "
    "conversation ctx sentence text"
)
_EXPECTED_NAMES = (
    "finalanswer ideal answerkey answers acceptedanswers correctanswers bestanswer targets gold "
    "goldlabel expectedresponse referenceoutput outputs output reference references solution "
    "answeridx answerindex correctoption"
)
# Beside an `input` these are as often a description, or some model's earlier reply.
_DOUBTFUL_EXPECTED_NAMES = "label completion response"
# An object that stands for an answer has it in these members, as in TriviaQA and SQuAD.
_ANSWER_MEMBERS = ("aliases", "text")

Cells = dict[Any, Any]


@dataclass
class Sheet:
    """A sheet holds a task file's rows while their columns are being worked out."""

    rows: list[Cells]  # The rows are changed in place.
    placeholders: Collection[str]  # The campaign itself uses the columns with these `name_key`s.
    notes: list[str] = field(default_factory=list)  # These tell the report what was chosen.

    @property
    def columns(self) -> dict[str, str]:
        """Return each column's name by its `name_key`."""
        names = dict.fromkeys(str(name) for row in self.rows for name in row)
        return {name_key(name): name for name in reversed(names)}

    def first_column(self, keys: Iterable[str]) -> str | None:
        columns = self.columns
        return next((columns[key] for key in keys if key in columns), None)


def find_columns(sheet: Sheet, input_column: str | None, expected_column: str | None) -> None:
    """Give each row an `input` and an `expected`. The columns that they come from stay."""
    found = []
    has_own_input = sheet.first_column(STANDARD_FIELDS["input"]) is not None
    if input_column == "none":
        for row in sheet.rows:
            put(row, "input", None)
    elif input_column:
        _copy(sheet, _chosen(sheet, input_column, "--input-column"), "input")
    elif not has_own_input and (column := sheet.first_column(_INPUT_NAMES.split())):
        _copy(sheet, column, "input")
        found.append(f"the input from '{one_line(column, 40)}'")

    if expected_column == "none":
        for row in sheet.rows:
            put(row, "expected", None)
    elif expected_column:
        _copy(sheet, _chosen(sheet, expected_column, "--expected-column"), "expected")
    elif column := sheet.first_column(STANDARD_FIELDS["expected"]):
        _open_answer_objects(sheet, column)
    elif column := _likely_expected_column(sheet, is_data_set=bool(found)):
        _copy(sheet, column, "expected")
        found.append(f"the expected answer from '{one_line(column, 40)}'")
    elif _take_last_replies(sheet):
        found.append("the expected answer from each conversation's last reply")

    if found:
        sheet.notes.append(
            f"Read {', and '.join(found)}. --input-column and --expected-column choose others."
        )


def _chosen(sheet: Sheet, column: str, flag: str) -> str:
    columns = sheet.columns
    if name_key(column) not in columns:
        names = list(reversed(columns.values()))
        raise PassgridError(
            f"{flag} names '{one_line(column)}', and there is no such column",
            f"{suggest(column, names)}The columns are {listing(names, 20)}.",
        )
    return columns[name_key(column)]


def _likely_expected_column(sheet: Sheet, is_data_set: bool) -> str | None:
    keys = _EXPECTED_NAMES.split()
    if is_data_set or sheet.first_column(("choices", "options")):
        keys += _DOUBTFUL_EXPECTED_NAMES.split()
    # In `convert {input} {output}`, the column is an argument and not an answer.
    return sheet.first_column(key for key in keys if key not in sheet.placeholders)


def _copy(sheet: Sheet, column: str, field: str) -> None:
    # LangSmith's `inputs` and `outputs` are objects, mostly of one member.
    is_wrapped = name_key(column) in ("inputs", "outputs")
    for row in sheet.rows:
        value = cell(row, column)
        structure = structure_in(value)
        if is_wrapped and isinstance(structure, dict) and len(structure) == 1:
            [value] = structure.values()
        elif field == "expected":
            value = _accepted_answers(value)
        if value is not None or field == "expected":
            put(row, field, value)


def _open_answer_objects(sheet: Sheet, column: str) -> None:
    for row in sheet.rows:
        value = cell(row, column)
        accepted = _accepted_answers(value)
        if accepted is not value:
            put(row, "expected", accepted)


def _accepted_answers(value: Any) -> Any:
    structure = structure_in(value)
    if isinstance(structure, dict) and structure.keys() & {"answer_start", "normalized_aliases"}:
        for member in _ANSWER_MEMBERS:
            if isinstance(structure.get(member), list):
                return structure[member]
    return value


def _take_last_replies(sheet: Sheet) -> bool:
    """Take each conversation's last reply as its expected answer, as in data for fine-tuning."""
    conversations = [structure_in(cell(row, "input")) for row in sheet.rows]
    if not sheet.first_column(("messages", "conversation")):
        return False
    if not all(map(_ends_with_a_reply, conversations)):
        return False
    for row, (*asked, reply) in zip(sheet.rows, conversations, strict=True):
        put(row, "input", asked)
        put(row, "expected", reply["content"])
    return True


def _ends_with_a_reply(messages: Any) -> bool:
    if not isinstance(messages, list) or len(messages) < 2 or not isinstance(messages[-1], dict):
        return False
    return messages[-1].get("role") == "assistant" and isinstance(messages[-1].get("content"), str)


def cell(row: Cells, column: str) -> Any:
    """Return a row's value by any spelling of the column's name, or None."""
    if column in row:
        return row[column]
    key = name_key(column)
    return next((value for name, value in row.items() if name_key(str(name)) == key), None)


def put(row: Cells, column: str, value: Any) -> None:
    """Set a value, in place of any other spelling of the column."""
    for name in [name for name in row if name_key(str(name)) == column]:
        del row[name]
    row[column] = value
