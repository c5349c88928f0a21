from pathlib import Path

from passgrid.core.base.text import head_and_tail
from passgrid.core.input.settings import campaign
from passgrid.core.records.events import Slot, Task, TrialDetail
from passgrid.core.running.engine.answer_grading import WAS_CUT, Answer, AnswerGrader
from passgrid.core.running.engine.halts import ERROR_STREAK

from support import write

TASKS = [Task("a", "2 + 2", "4"), Task("b", "3 + 3", "6")]


def grader_with(**flags):
    """The agent leaves a file, which shows whether it ever ran."""
    settings = campaign.load(None, {"agent": {"command": ["touch", "ran"]}, "retries": 0, **flags})
    return AnswerGrader(settings, TASKS)


def outcomes(grader, *pairs):
    answers = [
        Answer(Slot(0, TASKS.index(task), number), task, content)
        for number, (task, content) in enumerate(pairs)
    ]
    with grader:
        verdicts = grader.verdicts(answers, at_once=2)
    return [verdicts[answer.slot] for answer in answers if answer.slot in verdicts]


def test_any_list_of_answers_is_graded_and_no_agent_runs():
    a, b = TASKS
    stored = TrialDetail("b", 1, "a condition of an import", answer="6")
    verdicts = outcomes(grader_with(), (a, ""), (a, "4"), (a, "4"), (b, "4"), (b, stored))
    assert [verdict.outcome for verdict in verdicts] == ["fail", "pass", "pass", "fail", "pass"]
    assert not Path("ran").exists()


def test_a_check_gets_a_copy_of_the_template_after_the_set_up():
    write("repo/given", "")
    check = "test -e given && test -e made && test {id} = a"
    grader = grader_with(template="repo", sandbox="folder", setup="touch made", check=check)
    verdicts = outcomes(grader, *((task, "") for task in TASKS))
    assert [verdict.outcome for verdict in verdicts] == ["pass", "fail"]
    assert not Path("repo/made").exists()


def test_an_answer_that_was_stored_cut_short_gets_no_verdict():
    stored = TrialDetail("a", 1, "default", answer=head_and_tail("4" * 1000, 100))
    assert outcomes(grader_with(), (TASKS[0], stored)) == [WAS_CUT]


def test_a_streak_of_errors_ends_the_grading():
    grader = grader_with(check="exit 125")
    verdicts = outcomes(grader, *[(TASKS[0], "4")] * 100)
    assert ERROR_STREAK <= len(verdicts) <= ERROR_STREAK + 1  # One more may have been running.
    assert "in a row" in grader.halt.message
