import re

import passgrid
from passgrid.core.input.settings.schema import BUILT_IN_GRADERS, Check, Settings
from passgrid.core.running.graders.matching import MATCHERS

from support import outcomes

TASKS = [("order 12", "12"), ("no idea", "7")]


def graded_by(grader):
    return passgrid.run(lambda input: input, TASKS, attempts=1, retries=0, grader=grader).to_dict()


def test_parameters_that_are_filled_by_position_are_named_in_one_line():
    report = graded_by(lambda output, question: question in output)
    assert outcomes(report) == {"1": "P", "2": "F"}
    [line] = [warning for warning in report["warnings"] if "by position" in warning]
    assert "output gets the agent's answer, and question gets the expected answer" in line
    named = graded_by(lambda expected, answer: expected in answer)
    assert not any("by position" in warning for warning in named["warnings"])


def test_none_is_no_yes():
    def only_asserts(answer):
        assert re.search(r"\d+", answer)

    assert outcomes(graded_by(lambda answer: re.search(r"\d+", answer))) == {"1": "P", "2": "F"}
    assert outcomes(graded_by(only_asserts)) == {"1": "F", "2": "F"}


def test_a_grader_named_by_an_entry_point_counts_as_python():
    assert Settings(grader="from-a-package").has_python_grader
    assert Settings(checks=[Check(grader="grading:grade")]).has_python_grader
    assert not Settings(grader="final", checks=[Check(grader="judge"), Check()]).has_python_grader


def test_the_settings_name_every_built_in_grader():
    assert set(BUILT_IN_GRADERS) == {*MATCHERS, "judge"}
