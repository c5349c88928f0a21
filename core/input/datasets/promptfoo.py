"""Read promptfoo's configurations and test cases as tasks.

Whatever in them bears on a verdict is applied, or refused by name.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from itertools import product
from pathlib import Path
from typing import Any

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import name_key, one_line
from passgrid.core.input.chat.messages import as_object
from passgrid.core.input.datasets.columns import Cells, Sheet, put
from passgrid.core.input.files import sheets
from passgrid.core.input.files.decoding import ignore_warning, read_text
from passgrid.core.input.files.rows import Row
from passgrid.core.input.files.whole import read_document, read_rows
from passgrid.core.input.settings.schema import Settings
from passgrid.core.input.tasks import STANDARD_FIELDS
from passgrid.core.records.steps import amount
from passgrid.core.records.values import as_text

Check = dict[str, Any]

_CSV_COLUMN = lazy_regex(r"__expected\d*")
_WRITTEN_TYPE = lazy_regex(
    r"(?P<type>[a-z][a-z0-9-]*)(?:\([\d.]+\))?(?::(?P<value>.*))?", re.DOTALL
)
_VARIABLE = lazy_regex(r"\{\{\s*(\w+)\s*\}\}")
_OTHER_MARKUP = lazy_regex(r"\{\{\s*[a-zA-Z_][^{}]{0,40}\}\}|\{%.{0,40}")
_NO_VARIABLE = lazy_regex(r"__.*|assert|options|threshold|description|metadata|vars")
_NEEDS_FILLING = lazy_regex(r"^file://|\{\{")
_KEYS_OF_AN_ASSERTION = ("type", "value", "weight", "metric", "provider", "description")
_CHANGE_THE_QUESTION = ("transformVars", "storeOutputAs", "providerOutput")
_CHANGE_THE_GRADING = ("transform", "postprocess", "rubricPrompt", "assertScoringFunction")
_OWN_GRADER = "Grade with --grader, --check or --rubric, or let"
# Each pattern matches from the start of the answer. %s is the value, escaped.
_PATTERNS = {
    "equals": r"%s\Z",
    "starts-with": "%s",
    "contains": "(?s:.*?)%s",
    "icontains": "(?s:.*?)(?i:%s)",
}
_LISTS = ("contains-any", "contains-all", "icontains-any", "icontains-all")
# In a CSV, a cell that starts with none of promptfoo's types is the exact answer.
_OTHER_TYPES = lazy_regex(
    r"regex|llm-rubric|grade|javascript|fn|eval|python|similar|levenshtein|latency|cost|webhook"
    r"|(?:is|contains|model-graded|context|rouge)-[a-z-]+|factuality|answer-relevance|bleu"
    r"|perplexity|classifier|moderation|g-eval"
)

_PROMPTS_COLUMN = (
    "__prompts of its configuration"  # A test case carries them until they are filled in.
)
_FILE_PREFIX = "file://"
_DOCUMENTS = (".yaml", ".yml", ".json")
_TABLES = (*_DOCUMENTS, ".jsonl", ".csv", ".tsv", *sheets.SUFFIXES)
_TEXTS = (".txt", ".md", ".j2", ".prompt")
_CONFIG_KEY = lazy_regex(
    r"""\b(defaultTest|prompts|providers|scenarios)["']?\s*:|(file|huggingface)://"""
)
_NOT_APPLIED = ("scenarios", "extensions", "nunjucksFilters", "redteam")
_KEYS = {"vars", "assert", "expected", "expected1"}
_MOST_COMBINATIONS = 100_000


def read_test_cases(sheet: Sheet, settings: Settings, folder: Path) -> None:
    """Turn test cases into tasks' rows. A `file://` starts from `folder`."""
    has_own_input = sheet.first_column(STANDARD_FIELDS["input"]) is not None
    has_own_grader = bool(settings.grader or settings.check or settings.rubric or settings.checks)
    note = ""
    for row in sheet.rows:
        assertions = _assertions_in(row)
        if not (assertions or "vars" in row or _PROMPTS_COLUMN in row or "__expected" in row):
            continue
        _unfold_variables(row, folder, has_own_input)
        _ask(row, folder, is_left_to_the_user=_names_variables(sheet, settings))
        if assertions and has_own_grader:
            note = "The file's promptfoo assertions are not applied, since you name a grader."
        elif assertions:
            _check_rule_for_passing(row, settings.pass_score)
            checks = [check for each in assertions for check in _weighted_checks(each, row, folder)]
            put(row, "expected", None)
            put(row, "checks", checks)
            note = "Graded by the file's promptfoo assertions"
            note += ", all of which must hold." if settings.pass_score == 1 else "."
    if note:
        sheet.notes.append(note)


def _unfold_variables(row: Cells, folder: Path, has_own_input: bool) -> None:
    written = row.get("vars")
    if isinstance(written, str) and written.endswith((".yaml", ".yml", ".json")):
        raise _cannot_apply(f"`vars` in {written}")
    if not isinstance(written, dict):  # A table's row is its variables.
        written = {name: row[name] for name in row if not _NO_VARIABLE.fullmatch(str(name))}
        row.update({name: _text_at(value, folder) for name, value in written.items()})
    if not has_own_input:
        variables = {name: _text_at(value, folder) for name, value in written.items()}
        for name, value in variables.items():
            row.setdefault(name, value)
        if len(variables) == 1:
            [row["input"]] = variables.values()


def _names_variables(sheet: Sheet, settings: Settings) -> bool:
    has_prompt = any(agent.prompt != "{input}" for agent in settings.agents().values())
    return bool(has_prompt or settings.input_column or set(sheet.placeholders) - {"input", "id"})


def _ask(row: Cells, folder: Path, is_left_to_the_user: bool) -> None:
    """Make the input of the configuration's prompt, and of the test's prefix and suffix."""
    options = as_object(row.get("options"))
    for name in _CHANGE_THE_QUESTION:
        if options.get(name) or row.get(name):
            raise _cannot_apply(f"`{name}`")
    prompts = row.pop(_PROMPTS_COLUMN, None)
    if prompts and not is_left_to_the_user:
        prompt = prompts[0] if isinstance(prompts, list) and len(prompts) == 1 else prompts
        prompt = _text_at(
            as_object(prompt).get("raw") or as_object(prompt).get("id") or prompt, folder
        )
        remedy = "Say what to send with --prompt or --input-column, or let"
        if not isinstance(prompt, str) or "\n---\n" in prompt:
            raise _cannot_apply("several `prompts` at once", remedy)
        put(row, "input", _filled(prompt, row, remedy))
    before, after = (
        as_text(options.get(name) or row.get(f"__{name}")) for name in ("prefix", "suffix")
    )
    if before or after:
        inputs = [name for name in row if name_key(str(name)) in STANDARD_FIELDS["input"]]
        if not inputs:
            raise _cannot_apply("`prefix` or `suffix` to a test with no one input")
        row[inputs[0]] = before + as_text(row[inputs[0]]) + after


def _filled(template: Any, row: Cells, remedy: str = "") -> str:
    text = as_text(template)
    if rest := _OTHER_MARKUP.search(_VARIABLE.sub("", text)):
        raise _cannot_apply(f"template '{rest[0]}'", remedy)
    return _VARIABLE.sub(lambda name: as_text(row.get(name[1])), text)


def _assertions_in(row: Cells) -> list[Any]:
    listed = row.get("assert")
    cells = [
        as_text(value).strip() for name, value in row.items() if _CSV_COLUMN.fullmatch(str(name))
    ]
    assertions = [
        *(listed if isinstance(listed, list) else ()),
        *map(_from_cell, filter(None, cells)),
    ]
    lone = as_text(row.get("__expected")).strip()
    if assertions == [{"type": "equals", "value": lone}] and not _NEEDS_FILLING.search(lone):
        return []  # That is an ordinary expected answer.
    return assertions


def _check_rule_for_passing(row: Cells, pass_score: float) -> None:
    options = as_object(row.get("options"))
    for name in (
        *_CHANGE_THE_GRADING,
        *(name for name in row if str(name).startswith("__config:")),
    ):
        if options.get(name) or row.get(name):
            raise _cannot_apply(f"`{name}`", _OWN_GRADER)
    threshold = as_text(row.get("threshold", row.get("__threshold"))).strip()
    if threshold and amount(threshold) != pass_score:
        remedy = f"If all tests have it, give --pass-score {threshold}, or let"
        raise _cannot_apply(f"`threshold` of {threshold} to one test", remedy)


def _weighted_checks(assertion: Any, row: Cells, folder: Path) -> list[Check]:
    if not isinstance(assertion, dict):
        raise _bad_assertion(as_text(assertion))
    if assertion.get("weight") == 0:
        return []  # promptfoo only reports those.
    if unknown := [key for key in assertion if key not in _KEYS_OF_AN_ASSERTION]:
        raise _cannot_apply(f"`{unknown[0]}` of an assertion", _OWN_GRADER)
    checks = _checks_for(assertion | {"value": _text_at(assertion.get("value"), folder)}, row)
    weight = {"weight": assertion["weight"]} if assertion.get("weight", 1) != 1 else {}
    return [check | weight for check in checks]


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


def _checks_for(assertion: dict[str, Any], row: Cells) -> list[Check]:
    written_type = as_text(assertion.get("type"))
    kind = written_type.removeprefix("not-")
    is_negated = kind != written_type
    value = assertion.get("value")
    if value in (None, ""):
        raise _bad_assertion(written_type)
    if kind in _LISTS and isinstance(value, str):
        value = [part.strip() for part in value.split(",")]

    def filled(text: Any) -> str:
        return _filled(text, row, _OWN_GRADER)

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
        raise _bad_assertion(written_type)
    pattern = rf"\A(?!{pattern})" if is_negated else rf"\A(?:{pattern})"
    return [{"name": name, "grader": "regex", "expected": pattern}]


def _bad_assertion(assertion: str) -> PassgridError:
    return _cannot_apply(f"assertion '{one_line(assertion, 40)}' as it is written", _OWN_GRADER)


# These functions expand a configuration into its test cases.


def _cannot_apply(what: str, remedy: str = "") -> PassgridError:
    """Return the error for a feature that is refused. A `remedy` ends in "or let"."""
    return PassgridError(
        f"passgrid cannot apply promptfoo's {one_line(what, 80)}",
        f"{remedy or 'Let'} promptfoo run it under --results.",
    )


def rows_of_config(path: Path, wanted: Collection[str]) -> list[Row] | None:
    """Return a configuration's test cases, or None if the file is no configuration."""
    if path.suffix.lower() not in _DOCUMENTS or not path.is_file():
        return None
    if not _CONFIG_KEY.search(read_text(path, ignore_warning)):
        return None
    config = as_object(read_document(path))
    if not config.keys() & {"tests", "scenarios"} or config.keys() & {"input", "expected"}:
        return None
    for key in _NOT_APPLIED:
        if config.get(key):
            raise _cannot_apply(f"`{key}`")
    known = {*_KEYS, *wanted}
    tests = config["tests"]
    listed = read_rows(path, known) if isinstance(tests, list) else [Row(1, tests)]
    shared = config.get("defaultTest")
    if isinstance(shared, str):
        shared = read_document(_file_named(shared, path.parent, _DOCUMENTS))
    rows = []
    for row in listed:
        for test in _tests_at(row.value, path.parent, known):
            merged = _merged(as_object(shared), test)
            if config.get("prompts"):
                merged[_PROMPTS_COLUMN] = config["prompts"]
            rows.append(Row(row.line, merged))
    return rows


def with_variables_expanded(rows: list[Row]) -> list[Row]:
    """Make a test case of each text in a variable that is a list of texts."""
    expanded = []
    for row in rows:
        test = as_object(row.value)
        lists = {
            name: value
            for name, value in as_object(test.get("vars")).items()
            if isinstance(value, list) and value and all(isinstance(each, str) for each in value)
        }
        if not lists or as_object(test.get("options")).get("disableVarExpansion"):
            expanded.append(row)
            continue
        for values in product(*lists.values()):
            variables = test["vars"] | dict(zip(lists, values, strict=True))
            expanded.append(Row(row.line, test | {"vars": variables}))
            if len(expanded) > len(rows) + _MOST_COMBINATIONS:
                raise _cannot_apply(
                    f"lists of variables, which make over {_MOST_COMBINATIONS:,} tests"
                )
    return expanded


def _text_at(value: Any, folder: Path) -> Any:
    """Return the text of the file that a value refers to, or else the value itself."""
    if isinstance(value, str) and value.startswith(_FILE_PREFIX):
        return read_text(_file_named(value, folder, _TEXTS)).strip()
    return value


def _tests_at(entry: Any, folder: Path, known: Collection[str]) -> Iterator[Cells]:
    if isinstance(entry, dict) and "path" not in entry:
        yield entry
        return
    reference = as_text(entry.get("path") if isinstance(entry, dict) else entry)
    pattern = _file_named(reference, folder, _TABLES).absolute()
    files = sorted(Path(pattern.anchor).glob(str(pattern.relative_to(pattern.anchor))))
    for file in files or [pattern]:
        for row in read_rows(file, known):
            if not isinstance(row.value, dict):
                raise _cannot_apply(f"test '{as_text(row.value)}'").at(file, row.line)
            yield row.value


def _file_named(reference: str, folder: Path, suffixes: tuple[str, ...]) -> Path:
    name = reference.removeprefix(_FILE_PREFIX)
    if "://" in name or not name.lower().endswith(suffixes):  # Code is never run.
        raise _cannot_apply(f"reference {reference}")
    return folder / name


def _merged(shared: Cells, test: Cells) -> Cells:
    if not shared:
        return dict(test)
    merged = shared | test
    for key in ("vars", "options"):
        if isinstance(shared.get(key), dict) and isinstance(test.get(key), dict):
            merged[key] = shared[key] | test[key]
    # A table's row is its variables.
    if "vars" not in test and isinstance(merged.get("vars"), dict):
        merged = merged.pop("vars") | merged
    own = test.get("assert") or []
    is_exempt = as_object(test.get("options")).get("disableDefaultAsserts")
    common = [] if is_exempt else shared.get("assert") or []
    if not (isinstance(own, list) and isinstance(common, list)):
        raise _cannot_apply("`assert` that is no list")
    merged["assert"] = common + own
    return merged
