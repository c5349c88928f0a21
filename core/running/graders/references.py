"""Work out, from what a task expects, an answer and calls that its graders should accept."""

from __future__ import annotations

import msgspec

from passgrid.core.base.errors import PassgridError
from passgrid.core.records.events import Step, Task
from passgrid.core.records.values import as_text
from passgrid.core.running.graders.base import Grader
from passgrid.core.running.graders.calls import CallsGrader, rules_of
from passgrid.core.running.graders.matching import MatchGrader

_MATCHERS_OF_A_PART = ("contains", "regex")
_NO_EXPECTED_ANSWER = "The task has no expected answer."


class Reference(msgspec.Struct, frozen=True):
    answer: str | None = None  # This is None if the task gives nothing to try.
    steps: list[Step] = []
    # This says why a sound task may fail the reference. A pass still shows that it can be passed.
    doubt: str = ""
    only_forbids_calls: bool = False  # Then doing nothing is rightly a pass.
    refusal: str = ""  # This says why the grader cannot grade the task at all.


def reference_for(task: Task, grader: Grader, has_state: bool) -> Reference:
    """Return the task's reference. With `has_state`, a trial has files or tools to change."""
    try:
        parts = grader.parts_for(task) if grader.applies_to(task) else []
    except PassgridError as error:
        return Reference(refusal=str(error))
    of_the_answer = [(each, seen) for each, seen in parts if not isinstance(each, CallsGrader)]
    calls = rules_of(task).expected if len(of_the_answer) < len(parts) else []
    steps = [call.as_step() for call in calls]
    if parts and not of_the_answer:
        return Reference("", steps, only_forbids_calls=not steps)

    answer, doubt = _answer_for(of_the_answer)
    if answer is None:
        return Reference("" if steps else None, steps, doubt)
    if any(_may_read_files(each, has_state) for each, _ in of_the_answer):
        doubt = "The grader may look at the agent's work, and the expected answer is only text."
    elif not steps and any(each.sees_steps for each, _ in of_the_answer):
        doubt = "The grader looks at the steps, and the task has no expected calls."
    return Reference(answer, steps, doubt)


def _may_read_files(grader: Grader, has_state: bool) -> bool:
    """Return whether the grader may want more than an answer. Many a check only reads its input."""
    if not grader.commands:
        return grader.needs_workspace
    script = " ".join(map(as_text, grader.commands))
    return has_state or "{dir}" in script or "PASSGRID_DIR" in script


def _answer_for(parts: list[tuple[Grader, Task]]) -> tuple[str | None, str]:
    """Return the answer likeliest to satisfy every grader, and why a sound task may fail it."""
    wholes, fragments = [], []
    for grader, task in parts:
        if task.expected is None:
            continue
        text = grader.first_accepted(task) if isinstance(grader, MatchGrader) else task.expected
        if grader.label == "exact":
            return text, ""  # No other answer could pass.
        if grader.label in _MATCHERS_OF_A_PART:
            fragments.append(text)
        else:
            wholes.append(text)
    # A whole answer comes last, which is where `final`, `number` and `json` look for it.
    texts = list(dict.fromkeys([*fragments, *wholes]))
    if not texts:
        return None, _NO_EXPECTED_ANSWER
    doubt = ""
    if any(grader.label == "regex" for grader, _ in parts):
        doubt = "The task expects a pattern, which is no answer."
    elif len(texts) > 1 or (fragments and len(parts) > 1):
        doubt = "The task's checks give only parts of an answer."
    return "\n".join(texts), doubt
