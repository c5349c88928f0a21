"""Users' functions whose annotations name what only type checkers import."""

import sys
from typing import Annotated

import pytest

from passgrid.core.running.context.user_code import find, hints_of, signature_of

from support import outcomes, report_of, write, write_tasks

NEEDS_3_14 = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are not deferred")
HEADS = ["from __future__ import annotations", pytest.param("", marks=NEEDS_3_14)]
CODE = """
import functools
from typing import TYPE_CHECKING, Annotated
if TYPE_CHECKING:
    import passgrid
    from shop import Order

def answer(input: str, trial: passgrid.Trial) -> str:
    return "ok"

def grade(output: Order | str, trial: passgrid.Trial) -> bool:
    return output == "ok"

@functools.cache
def tool(sizes: list[Size], trial: passgrid.Trial, note="", *rest: Order) -> Order: ...

def unusable(orders: list[Order]): ...

Size = Annotated[int, "cm"]
"""


@pytest.mark.parametrize("head", HEADS)
def test_an_agent_and_a_grader_run(head):
    write("own.py", head + CODE)
    write_tasks(1)
    flags = ["--python", "own:answer", "--grader", "own:grade", "--tasks", "tasks.csv"]
    assert list(outcomes(report_of("run", "-n", 1, *flags)).values()) == ["P"]


@pytest.mark.parametrize("head", HEADS)
def test_only_what_a_model_supplies_must_resolve(head, tmp_path, monkeypatch):
    def hints(name):
        function = find(f"annotated.py:{name}", tmp_path, "tools")
        return hints_of(function, signature_of(function).parameters.values())

    monkeypatch.syspath_prepend(tmp_path)
    write(tmp_path / "annotated.py", head + CODE)
    assert hints("tool") == {"sizes": list[Annotated[int, "cm"]]}
    with pytest.raises(NameError, match="Order"):
        hints("unusable")
