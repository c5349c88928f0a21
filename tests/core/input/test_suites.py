"""Task files in the shapes of public data sets. Every row here is made up."""

import json

import pytest

import passgrid
from passgrid import PassgridError
from passgrid.core.input.datasets.reading import read_suite, suite_from
from passgrid.core.input.settings.schema import AgentSettings, Settings

from support import events_in, outcomes, write

TURNS = [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]


@pytest.mark.parametrize(
    ("row", "input", "expected"),
    [
        ({"Question": "q", "Final answer": "a", "Level": 1}, "q", "a"),
        ({"problem": "q", "solution": "s", "answer": "a"}, "q", "a"),
        ({"query": "q", "reference": "a"}, "q", "a"),
        ({"instruction": "q", "output": "a"}, "q", "a"),
        ({"text": "q", "label": 0}, "q", "0"),
        ({"inputs": {"question": "q"}, "outputs": {"answer": "a"}}, "q", "a"),
        (
            {"question": "q", "answers": {"text": ["a", "b"], "answer_start": [1, 2]}},
            "q",
            '["a", "b"]',
        ),
        ({"question": "q", "answer": {"aliases": ["a"], "normalized_aliases": []}}, "q", '["a"]'),
        ({"messages": TURNS[:1], "ideal": "a"}, json.dumps(TURNS[:1]), "a"),
        ({"messages": TURNS}, json.dumps(TURNS[:1]), "a"),
        ({"input": "q", "label": "smoke test"}, "q", None),
        ({"input": "q", "problem": "p", "expected": "a", "ideal": "i"}, "q", "a"),
    ],
)
def test_usual_column_names(row, input, expected):
    task, _ = read_suite(write("tasks.jsonl", f"{json.dumps(row)}\n" * 2), Settings()).tasks
    assert (task.input, task.expected) == (input, expected)


def test_a_column_found_by_its_name_is_said_and_can_be_overruled():
    rows = [{"problem": "q", "ideal": "a", "mine": "m"}]
    suite = suite_from(rows, Settings())
    assert "the input from 'problem', and the expected answer from 'ideal'" in suite.notes[0]
    assert suite.tasks[0].fields == rows[0]
    [task] = suite_from(rows, Settings(input_column="Mine", expected_column="none")).tasks
    assert (task.input, task.expected) == ("m", None)
    with pytest.raises(PassgridError, match="no such column"):
        suite_from(rows, Settings(expected_column="idael"))


def test_a_column_that_the_command_takes_is_not_its_expected_answer():
    settings = Settings(agent=AgentSettings(command=["cp", "{input}", "{output}"]))
    assert suite_from([{"input": "a", "output": "b"}], settings).tasks[0].expected is None


@pytest.mark.parametrize(
    "row",
    [
        {"question": "q", "choices": ["x", "y", "z"], "answer": 1},
        {"question": "q", "choices": "['x', 'y', 'z']", "answer": "B"},
        {"question": "q", "options": ["A) x", "B) y", "C) z"], "answer": "y"},
        {"question": "q", "options": {"A": "x", "B": "y", "C": "z"}, "answer_idx": "b"},
        {"question": "q", "choices": {"text": [*"xyz"], "label": [*"ABC"]}, "answerKey": "B"},
        {"ctx": "q", "endings": ["x", "y", "z"], "label": "1"},
        {"Question": "q", "A": "x", "B": "y", "C": "z", "D": "", "Answer": "B"},
        {"question": "q", "option_a": "x", "option_b": "y", "option_c": "z", "target": "(B)"},
    ],
)
def test_multiple_choice(row):
    [task] = suite_from([row], Settings()).tasks
    assert (task.choices.texts, task.choices.right) == ({"A": "x", "B": "y", "C": "z"}, "B")


def test_the_whole_file_shows_where_places_are_counted_from():
    rows = [{"question": "q", "choices": ["x", "y"], "answer": place} for place in (1, 2)]
    suite = suite_from(rows, Settings())
    assert [task.choices.right for task in suite.tasks] == ["A", "B"]
    assert "counted from 1" in suite.notes[0]


def test_an_answer_that_could_name_two_options_is_refused_until_a_flag_settles_it():
    rows = [{"question": "q", "choices": ["4", "1", "2"], "answer": "2"}]
    with pytest.raises(PassgridError, match="--choice-key text or from-0 or from-1"):
        suite_from(rows, Settings())
    assert suite_from(rows, Settings(choice_key="from-1")).tasks[0].choices.right == "B"


QUIZ = [{"question": "Largest?", "choices": ["Mars", "Jupiter"], "answer": 1}]


def test_the_agent_is_shown_the_options_and_its_pick_is_graded():
    heard = []
    replies = ["It is big.\nAnswer: B", "Jupiter", "A", "Saturn"]

    def agent(input):
        heard.append(input)
        return replies.pop(0)

    report = passgrid.run(agent, QUIZ, 4, jobs=1).to_dict()
    assert outcomes(report) == {"1": "PPFF"}
    assert heard[0].startswith("Largest?\n\nA) Mars\nB) Jupiter\n\n")
    modes = [result.get("mode") for result in events_in(report["recording"], "result")]
    assert modes == [None, None, "wrong answer", "no clear choice"]


def test_an_agent_that_reads_the_options_itself_is_asked_as_the_file_has_it():
    def agent(input, trial):
        assert input == "Largest?"
        return trial.fields["choices"].index("Jupiter") + 1 - trial.attempt

    assert outcomes(passgrid.run(agent, QUIZ, 2).to_dict()) == {"1": "PF"}


@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [
        ("equals", "It is {{colour}}.", "It is"),
        ("contains", "red.", "Red"),
        ("icontains", "RED", "r.d"),
        ("not-contains", "blue", "red"),
        ("starts-with", "It", "is"),
        ("regex", "r.d", "^red"),
        ("contains-any", ["blue", "red"], ["blue", "green"]),
        ("icontains-all", ["it", "RED"], ["red", "blue"]),
    ],
)
def test_promptfoo_assertions(kind, right, wrong):
    tests = [
        {"vars": {"colour": "red"}, "assert": [{"type": kind, "value": value}]}
        for value in (right, wrong)
    ]
    report = passgrid.run(lambda input: f"It is {input}.", tests, 1).to_dict()
    assert outcomes(report) == {"1": "P", "2": "F"}


def test_promptfoo_assertions_in_a_table():
    tasks = write(
        "tests.csv",
        "question,__expected1,__expected2\nred,contains: re,not-contains: x\nred,contains: re,blue\n",
    )
    assert outcomes(passgrid.run(lambda input: input, tasks, 1).to_dict()) == {"1": "P", "2": "F"}


def test_an_assertion_that_cannot_be_applied_is_refused():
    tests = [{"vars": {"q": "x"}, "assert": [{"type": "javascript", "value": "true"}]}]
    with pytest.raises(PassgridError, match="assertion 'javascript'"):
        suite_from(tests, Settings())


def test_columns_that_may_decide_the_verdict_are_not_dropped_in_silence():
    rows = [{"question": "q", "passage": "p", "answer": "a", "tolerance": 0.1, "topic": "t"}]
    warnings = " ".join(passgrid.run(lambda input: "a", rows, 1).to_dict()["warnings"])
    assert "not given the tasks' passage." in warnings
    assert "does not read the tasks' tolerance." in warnings
    agent = {"command": ["true"], "prompt": "{passage} {input}"}
    warnings = passgrid.run(agent, rows, 1, check="test {tolerance}").to_dict()["warnings"]
    assert not [warning for warning in warnings if "the tasks'" in warning]
