"""promptfoo's test cases: their `vars` become fields, and their assertions become checks."""

from __future__ import annotations

import json
import re
from typing import Any

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import one_line
from passgrid.core.input.suites.sheet import Cells, Sheet, put
from passgrid.core.input.tasks import STANDARD_FIELDS
from passgrid.core.vocabulary.values import as_text

Check = dict[str, Any]

_CSV_COLUMN = re.compile(r"__expected\d*")
_WRITTEN_TYPE = re.compile(
    r"(?P<type>[a-z][a-z0-9-]*)(?:\([\d.]+\))?(?::(?P<value>.*))?", re.DOTALL
)
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
# Each as a pattern that matches from the start of the answer. %s is the value, escaped.
_PATTERNS = {
    "equals": r"%s\Z",
    "starts-with": "%s",
    "contains": "(?s:.*?)%s",
    "icontains": "(?s:.*?)(?i:%s)",
}
_LISTS = ("contains-any", "contains-all", "icontains-any", "icontains-all")
# In a CSV, a cell that starts with none of promptfoo's types is the exact answer.
_OTHER_TYPES = re.compile(
    r"regex|llm-rubric|grade|javascript|fn|eval|python|similar|levenshtein|latency|cost|webhook"
    r"|(?:is|contains|model-graded|context|rouge)-[a-z-]+|factuality|answer-relevance|bleu"
    r"|perplexity|classifier|moderation|g-eval|file"
)


def read_test_cases(sheet: Sheet, has_own_grader: bool) -> None:
    _unfold_variables(sheet)
    if has_own_grader:
        return
    has_checks = False
    for row in sheet.rows:
        assertions = _assertions_in(row)
        if assertions:
            has_checks = True
            checks = [check for assertion in assertions for check in _checks_for(assertion, row)]
            put(row, "expected", None)
            put(row, "checks", checks)
    if has_checks:
        sheet.notes.append("Graded by the file's promptfoo assertions, all of which must hold.")


def _unfold_variables(sheet: Sheet) -> None:
    if sheet.first_column(STANDARD_FIELDS["input"]):
        return
    for row in sheet.rows:
        variables = row.get("vars")
        if not isinstance(variables, dict):
            continue
        for name, value in variables.items():
            row.setdefault(name, value)
        if len(variables) == 1:
            [row["input"]] = variables.values()


def _assertions_in(row: Cells) -> list[Any]:
    listed = row.get("assert")
    if isinstance(listed, list):
        if row.get("threshold") is not None:
            raise _cannot_apply("threshold")
        return listed
    cells = [
        as_text(value).strip() for name, value in row.items() if _CSV_COLUMN.fullmatch(str(name))
    ]
    assertions = [_from_cell(text) for text in cells if text]
    if assertions == [{"type": "equals", "value": as_text(row.get("__expected")).strip()}]:
        return []  # That is an ordinary expected answer.
    return assertions


def _from_cell(text: str) -> dict[str, Any]:
    written = _WRITTEN_TYPE.fullmatch(text)
    if written:
        kind = written["type"].removeprefix("not-")
        value = (written["value"] or "").strip()
        if kind in _LISTS:
            return {"type": written["type"], "value": [part.strip() for part in value.split(",")]}
        is_a_type = kind in _PATTERNS or _OTHER_TYPES.fullmatch(kind)
        if is_a_type and (value or "-" in kind):
            return {"type": written["type"], "value": value}
    return {"type": "equals", "value": text}


def _checks_for(assertion: Any, row: Cells) -> list[Check]:
    if not isinstance(assertion, dict):
        raise _cannot_apply(as_text(assertion))
    written_type = as_text(assertion.get("type"))
    kind = written_type.removeprefix("not-")
    is_negated = kind != written_type
    value = assertion.get("value")
    if assertion.get("weight") == 0:
        return []  # promptfoo only reports those.
    if assertion.get("transform") or value in (None, "") or as_text(value).startswith("file://"):
        raise _cannot_apply(written_type)

    def filled(text: Any) -> str:
        return _VARIABLE.sub(lambda name: as_text(row.get(name[1], name[0])), as_text(text))

    name = f"{written_type} {one_line(filled(value), 40)}"
    if kind in ("llm-rubric", "grade") and not is_negated:
        return [{"name": "llm-rubric", "rubric": filled(value)}]
    if kind == "equals" and isinstance(value, dict | list) and not is_negated:
        return [{"name": name, "grader": "json", "expected": json.dumps(value, default=str)}]
    if kind == "regex":
        pattern = f"(?s:.*?)(?:{filled(value)})"
    elif kind in _PATTERNS:
        pattern = _PATTERNS[kind] % re.escape(filled(value))
    elif kind in _LISTS and isinstance(value, list):
        each, _, how_many = kind.partition("-")
        parts = [f"(?={_PATTERNS[each] % re.escape(filled(item))})" for item in value]
        pattern = "".join(parts) if how_many == "all" else "|".join(parts)
    else:
        raise _cannot_apply(written_type)
    pattern = rf"\A(?!{pattern})" if is_negated else rf"\A(?:{pattern})"
    return [{"name": name, "grader": "regex", "expected": pattern}]


def _cannot_apply(what: str) -> PassgridError:
    return PassgridError(
        f"passgrid cannot apply the promptfoo assertion '{one_line(what, 40)}' as it is written",
        "Grade with --grader, --check or --rubric, or let promptfoo run it under --results.",
    )
