"""Find the names of the tests that failed, in what a test runner wrote or printed."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import one_line
from passgrid.core.input.chat.messages import as_object, objects_in
from passgrid.core.input.files.decoding import ignore_warning
from passgrid.core.input.files.json_stream import whole_if_readable
from passgrid.core.records.values import as_text

_MOST_NAMES = 50
# In these lines, pytest and unittest name a test that did not pass.
_NAMED_IN_OUTPUT = lazy_regex(
    r"^(?:FAILED|ERROR) (\S+::\S+)|^(?:FAIL|ERROR): (\w+) \([\w.]+\)", re.MULTILINE
)


def in_reports(paths: Iterable[Path]) -> list[str]:
    """Return the failed checks from the first readable CTRF or JUnit report that names any."""
    for path in paths:
        if path.is_file():
            names = _in_junit(path) if path.suffix == ".xml" else _in_ctrf(path)
            if names:
                return _tidied(names)
    return []


def in_output(text: str) -> list[str]:
    return _tidied(match[1] or match[2] for match in _NAMED_IN_OUTPUT.finditer(text))


def _in_ctrf(path: Path) -> list[str]:
    results = as_object(whole_if_readable(path, ignore_warning).get("results"))
    tests = objects_in(results.get("tests"))
    return [as_text(test.get("name")) for test in tests if test.get("status") == "failed"]


def _in_junit(path: Path) -> list[str]:
    names = []
    try:
        for _, element in iterparse(path):
            if element.tag == "testcase":
                if any(child.tag in ("failure", "error") for child in element):
                    parts = [element.get("classname"), element.get("name")]
                    names.append("::".join(part for part in parts if part))
                element.clear()
    except (ParseError, DefusedXmlException, OSError, LookupError, ValueError):
        pass  # The checks before the damage still count.
    return names


def _tidied(names: Iterable[str]) -> list[str]:
    return sorted({one_line(name) for name in names if name})[:_MOST_NAMES]
