"""What bears on a verdict in a task file is applied, or refused by name."""

import json

import pytest

from support import outcomes, passgrid, report_of, write

OSLO = {"vars": {"q": "Oslo"}, "assert": [{"type": "contains", "value": "Oslo"}]}


def letters(config, *options):
    write("p/config.yaml", json.dumps(config))
    report = report_of("run", "--tasks", "p/config.yaml", "-n", 1, *options, "--", "cat")
    return "".join(outcomes(report).values())


def refusal(name, *options):
    return " ".join(passgrid("run", "--tasks", name, *options, "--", "cat", code=2).stderr.split())


def test_the_default_test_adds_variables_and_assertions():
    shared = {"vars": {"tone": "Sorry"}, "assert": [{"type": "not-contains", "value": "Sorry"}]}
    tests = [OSLO, OSLO | {"vars": {"q": "Oslo", "tone": "Yes"}}]
    tests.append(OSLO | {"options": {"disableDefaultAsserts": True}})
    config = {"prompts": ["{{tone}}, {{ q }}"], "tests": tests}
    assert letters(config | {"defaultTest": shared}) == "FPP"
    write("p/shared.yaml", json.dumps(shared))
    assert letters(config | {"defaultTest": "file://shared.yaml"}) == "FPP"


def test_references_to_files_are_followed():
    write(
        "p/more/a.yaml",
        "- vars: {q: 'file://q.txt'}\n  assert: [{type: equals, value: 'file://a.txt'}]",
    )
    write("p/more/b.csv", "q,__expected\nnorth,contains: south\n")
    write("p/q.txt", "west\n")
    write("p/a.txt", "Go west.\n")
    write("p/prompt.txt", "Go {{q}}.\n")
    tests = ["file://more/*.yaml", "file://more/b.csv"]
    assert letters({"prompts": "file://prompt.txt", "tests": tests}) == "PF"
    assert letters({"tests": "file://more/b.csv"}) == "F"


def test_a_list_of_values_makes_a_test_of_each_and_a_prefix_is_sent():
    assert letters({"tests": [OSLO | {"vars": {"q": ["Oslo", "Bergen"]}}]}) == "PF"
    assert letters({"tests": [OSLO | {"vars": {"q": "lo"}, "options": {"prefix": "Os"}}]}) == "P"


def test_contains_keeps_promptfoos_meaning():
    test = {"vars": {"q": "142 incorrect"}}
    wanted = [{"type": "contains", "value": 42}, {"type": "icontains-all", "value": "Correct, 14"}]
    assert letters({"tests": [test | {"assert": wanted}]}) == "P"


def test_a_threshold_needs_the_same_pass_score_and_then_weights_count():
    missed = {"type": "contains", "value": "Norway", "weight": 0.5}
    config = {"tests": [OSLO | {"assert": [*OSLO["assert"], missed], "threshold": 0.6}]}
    assert letters(config, "--pass-score", 0.6) == "P"
    assert "--pass-score 0.6" in refusal("p/config.yaml")
    write("t.csv", "input,__expected1,__threshold\na,contains: a,0.5\n")
    assert "`threshold` of 0.5" in refusal("t.csv")


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"defaultTest": {"options": {"transform": "output.trim()"}}}, "`transform`"),
        ({"defaultTest": {"options": {"transformVars": "vars"}}}, "`transformVars`"),
        (
            {"defaultTest": {"assert": [{"type": "equals", "value": "a", "transform": "x"}]}},
            "`transform`",
        ),
        ({"defaultTest": {"assert": [{"$ref": "#/templates/a"}]}}, "`$ref`"),
        ({"scenarios": [{"config": []}]}, "`scenarios`"),
        ({"prompts": ["One {{q}}", "Two {{q}}"]}, "several `prompts`"),
        ({"prompts": ["{{ q | upper }}"]}, "{{ q | upper }}"),
        ({"tests": "file://make_tests.py"}, "file://make_tests.py"),
        ({"tests": "huggingface://datasets/a/b"}, "huggingface://"),
        ({"tests": ["file://absent.yaml"]}, "absent.yaml"),
    ],
)
def test_the_rest_is_refused_by_name(more, words):
    write("config.json", json.dumps({"tests": [OSLO]} | more))
    assert words in refusal("config.json")


def test_half_of_a_question_is_never_withheld():
    write("t.csv", "Body,Question,Answer\nAnn has three figs.,How many?,three\n")
    assert "--prompt '{Body} {input}'" in refusal("t.csv")
    options = "run", "--tasks", "t.csv", "-n", 1, "--grader", "contains"
    assert outcomes(report_of(*options, "--prompt", "{Body} {input}", "--", "cat")) == {"1": "P"}
    assert outcomes(report_of(*options, "--input-column", "Question", "--", "cat")) == {"1": "F"}


def test_a_dry_run_shows_what_is_sent_and_what_grades_it():
    task = {
        "question": "Hot?",
        "choices": ["Ice", "Lava"],
        "answer": "B",
        "forbidden_calls": "peek",
    }
    write("t.jsonl", json.dumps(task))
    options = "run", "--tasks", "t.jsonl", "--prompt", "Quiz {id}: {input}"
    [shown] = report_of(*options, "--dry-run", "--", "cat")["tasks"]
    passgrid(*options, "-n", 1, "--keep-going", "--", "sh", "-c", "cat > sent")
    assert shown["sent"] == {"default": open("sent").read()}  # noqa: SIM115
    text = passgrid(*options, "--dry-run", "--", "cat").stdout
    assert "    B) Lava\n" in text and "forbidden_calls: peek" in text


def test_a_dry_run_names_the_graders_of_each_task():
    tasks = [
        {"id": "a", "input": "1", "expected": "ok"},
        {"id": "b", "input": "2", "expected_calls": [{"tool": "refund"}]},
    ]
    write("tasks.json", json.dumps(tasks))
    shown = report_of("run", "--tasks", "tasks.json", "--dry-run", "--", "cat")
    first, second = (task["graded_by"][0] for task in shown["tasks"])
    assert "exact" in first and "calls" not in first
    assert "calls" in second and "exact" not in second
