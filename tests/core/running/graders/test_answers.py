"""Answers as models write them."""

import pytest

import passgrid
from passgrid.core.base.errors import NoVerdict
from passgrid.core.records.answers import without_thinking
from passgrid.core.records.events import Choices
from passgrid.core.running.graders import matching
from passgrid.core.running.graders.final import picked_label

from support import events_in


def matches(grader, answer, expected):
    matcher = matching.MATCHERS[grader]
    return matcher.matches(answer, matcher.prepare(expected))


@pytest.mark.parametrize(
    ("answer", "right", "misread"),
    [
        ("It drops to –12 °C.", "-12", "12"),
        ("x = ﹣7", "-7", "7"),
        ("The balance is —40.", "-40", "40"),
        ("The answer—40.", "40", "-40"),
        ("It is negative 3.", "-3", "3"),
        ("答案是-5。", "-5", "5"),
        ("Read pages 10–14.", "14", "-14"),
        ("From 10%-20%", "20", "-20"),
        ("- 5", "5", "-5"),
        ("A loss of -$1,200.50", "-1200.5", "1200.5"),
        ("4.2E−2", "0.042", "2"),
        (r"$6.02 \times 10^{23}$", "6.02e23", "23"),
        ("1.5 × 10⁻³ m", "0.0015", "10"),
        (r"$2^{10}$", "1024", "10"),
        ("The area is 25 m^2.", "25", "2"),
        ("The area is 25 m².", "25", "2"),
        (r"7, the value of $x_1$", "7", "1"),
        (r"$\boxed{12\text{ cm}^2}$", "12", "2"),
        (r"\boxed{\$1{,}250{,}000}", "1250000", "0"),
        (r"\boxed{10,\!500}", "10500", "500"),
        (r"\(10\,500\)", "10500", "500"),
        (r"\boxed{90^\circ}", "90", "0"),
        (r"\boxed{x = -\dfrac{3}{8}}", "-0.375", "8"),
        (r"\boxed{\frac{-3}{8}}", "-3/8", "3/8"),
        (r"\boxed{- \tfrac12}", "-0.5", "12"),
        (r"$2\frac{1}{2}$ hours", "2.5", "0.5"),
        (r"\boxed{\textbf{42}}. Check: 6 × 7, as in step 2.", "42", "2"),
        ("<answer>42</answer> (see note 3)", "42", "3"),
        ("So 3/4 of them.", "0.75", "4"),
        ("1 1/2 cups", "1.5", "0.5"),
        ("1½ cups", "1.5", "1"),
        ("It is 1/3.", "0.3333333333", "0.33"),
        ("It was due on 12/25/2024", "2024", "25"),
        ("12\u00a0345\u00a0678", "12345678", "678"),
        ("CHF 12’500.50", "12500.5", "500.5"),
        ("₹12,34,567", "1234567", "34567"),
        ("1_000_000", "1000000", "1"),
        ("1.250.300 Einwohner", "1250300", "300"),
        ("1.234,56 €", "1234.56", "56"),
        ("1 234,56 €", "1234.56", "56"),
        ("About 1 000 000.", "1000000", "0"),
        ("0,05", "0.05", "5"),
        ("The list is 1,2,3", "3", "2.3"),
        ("1.5 million people", "1500000", "15"),
        ("1.5 million people", "1.5", "15"),
        ("٤٢", "42", "4"),
        ("The answer is 42, because 6 × 7 makes it.", "42", "7"),
        ("First \\boxed{6}.\nAnswer: 42", "42", "6"),
        ("The answer is 41. Wait, it is 42.", "42", "41"),
        ("Answer: Ann has 5 figs. She buys 3. So she has 8.", "8", "5"),
        ("9" * 5000, "9" * 5000, "9" * 4999 + "8"),
        ("72", "8 × 9 = <<8*9=72>>72\n#### 72", "#### 9"),
        ("0.5", r"Half of it is left: $\boxed{\frac{1}{2}}$.", r"$\frac{1}{3}$"),
    ],
    ids=lambda value: value[:30],
)
def test_number(answer, right, misread):
    assert matches("number", answer, right)
    assert not matches("number", answer, misread)


@pytest.mark.parametrize(
    "answer",
    [
        r"\boxed{2\sqrt{3}}",
        r"\boxed{3\pi}",
        r"It is $\sqrt{3}$",
        r"$\frac{x}{3}$",
        "√3",
        "3/0",
        r"\boxed{x + 3}",
        r"\boxed{2, 3}",
        r"\boxed{2} or \boxed{3}",
    ],
)
def test_a_formula_is_not_its_last_digits(answer):
    assert not matches("number", answer, "3")


@pytest.mark.parametrize(
    ("answer", "whole", "last"), [("12 500", "12500", "500"), ("3,14", "3.14", "14")]
)
def test_a_number_that_may_be_a_list_has_no_verdict_only_where_that_matters(answer, whole, last):
    assert matches("number", answer, whole)
    assert not matches("number", answer, "7")
    with pytest.raises(NoVerdict, match="one number or a list"):
        matches("number", answer, last)


@pytest.mark.parametrize(
    ("answer", "right", "misread"),
    [
        ("They are [2, 3].", "[2, 3]", "2"),
        ('Rows: [{"id": 1}] as asked.', '[{"id": 1}]', '{"id": 1}'),
        ('Fill in {name}: {"a": "}"}', '{"a": "}"}', "{}"),
        ('{"a": 1} is the result [1].', '{"a": 1}', "[1]"),
        ('First {"a": 0}, but really {"a": 1}', '{"a": 1}', '{"a": 0}'),
        ('```json\n{"a": 1}\n```\nRun:\n```sh\nls\n```', '{"a": 1}', "{}"),
        ('```json\n{"a": 1}', '{"a": 1}', "1"),
    ],
)
def test_json(answer, right, misread):
    assert matches("json", answer, right)
    assert not matches("json", answer, misread)


def test_a_part_of_json_that_was_cut_off_is_not_the_answer():
    assert not matches("json", 'Here: [{"id": 1}, {"id": ', '{"id": 1}')


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("<think>a</think>b", "b"),
        ("<thinking>a</thinking>b<thinking>c</thinking>d", "bd"),
        ("[THINK]a[/THINK]b", "b"),
        ("<|channel|>analysis<|message|>a<|end|><|channel|>final<|message|>b", "b"),
        ("a\n</think>b", "b"),
        ("b\n<think>a", "b\n"),
        ("Models write <think> first.", "Models write <think> first."),
        ("Use `<think>` and `</think>`.", "Use `<think>` and `</think>`."),
    ],
)
def test_thinking_is_left_out(text, said):
    assert without_thinking(text) == said


PLANETS = Choices({"A": "Mercury", "B": "Jupiter", "C": "Mars", "D": "Venus"}, "B", [])


@pytest.mark.parametrize(
    ("answer", "label"),
    [
        ("B", "B"),
        ("b.", "B"),
        ("**(B)** Jupiter", "B"),
        ("jupiter", "B"),
        ("B) Jupiter. Mars is not as large.", "B"),
        ("A) Mercury is small.\nB) Jupiter is large.\n\n**Answer:** B", "B"),
        ("The answer is A. No, wait.\nThe answer is C because it is red.", "C"),
        (r"So it is $\boxed{\text{D}}$", "D"),
        ("The answer is a planet called Jupiter.", "B"),
        ("A planet that large must be Jupiter.", "B"),
        ("I would go with B.", "B"),
        ("It is not Jupiter.", None),
        ("Answer: A or B", None),
        ("A) Mercury\nB) Jupiter", None),
        ("Jupiter or Mars", None),
        ("Answer: E", None),
        ("The mass is \\boxed{m = 6}.\n\nAnswer: B", "B"),
        ("It may be \\boxed{A}.\n\nAnswer: B", "B"),
        ("Answer: A\n\nChecking again gives \\boxed{B}.", "B"),
        ("Answer: B\n\nIts mass is \\boxed{318}.", "B"),
        (r"Answer: \( B \)", "B"),
        ("**Final Answer**\n\\[\n\\mathbf{B}\n\\]", "B"),
        (r"\boxed{\textbf{(B)}\ \text{Jupiter}}", "B"),
        (r"\boxed{\text{Jupiter}}", "B"),
        ('{"reasoning": "Not (A).", "answer": "B"}', "B"),
        ("答案是 B。", "B"),
        ("The correct option is B.", "B"),
        ("The answer is B. The answer is not A, which is small.", "B"),
        ("The answer is B. The answer is not B.", None),
        ("Answer: B\nOr rather, the answer is A or C.", None),
        ("The answer is B. Wait, it could be C.", None),
        ("The answer is (B) Jupiter or (C) Mars.", None),
        ("Answer: B, C", None),
        ("(b) Jupiter", "B"),
        ("(a) The first mass is 5.\nFor the second, we need", None),
        ("Answer: B Jupiter", "B"),
        ("Choice: B", "B"),
        ("Answer: B\nActually, it is twice as heavy as the rest.", "B"),
        ("The answer is A. On reflection the answer is surely (C).", None),
        (r"\boxed{A} or \boxed{B}", None),
        ("I recall that Jupiter has moons. Its radius is about", None),
        ("Let me weigh them.\nB) Jupiter is a gas giant.\nThe next one is", None),
    ],
)
def test_the_option_picked(answer, label):
    assert picked_label(answer, PLANETS) == label


def graded(pairs, **settings):
    """The agent repeats its input."""
    report = passgrid.run(lambda input: input, pairs, 1, retries=0, **settings).to_dict()
    return "".join(task["outcomes"] for task in report["per_task"]), report


@pytest.mark.parametrize(
    ("grader", "expected", "right", "wrong"),
    [
        (None, ["grey", "gray"], "gray", "green"),
        (None, "['grey', 'gray']", "gray", "green"),
        (None, ["grey", "gray"], '["grey", "gray"]', "e"),
        ("contains", ["grey", "gray", ""], "It is gray.", "It is green."),
        ("regex", ["^gr[ae]y$", "silver"], "gray", "g"),
        ("number", [0.5, "50%"], "about 50", "5"),
    ],
)
def test_any_of_several_accepted_answers_passes_and_the_report_says_so(
    grader, expected, right, wrong
):
    letters, report = graded([(right, expected), (wrong, expected)], grader=grader)
    assert letters == "PF"
    assert any("any one of its items" in warning for warning in report["warnings"])


def test_a_list_of_numbers_is_one_answer():
    assert graded([("[2, 3]", [2, 3]), ("2", [2, 3])])[0] == "PF"


def test_with_no_grader_named_solutions_and_boxes_are_compared_by_their_final_answers():
    pairs = [
        ("That makes 72 pens.", "8*9 = 72\n#### 72"),
        ("That makes 9 pens.", "8*9 = 72\n#### 72"),
        (r"So $\boxed{\dfrac{\pi}{2}}$", r"\frac{\pi}{2}"),
        (r"So $\boxed{0.5}$", r"We get $\boxed{\frac12}$."),
        (r"So $\boxed{2x}$", "2"),
        (r"So $\boxed{(3, 4)}$", r"It is $\boxed{\left(3,4\right)}$."),
    ]
    assert graded(pairs)[0] == "PFPPFP"
    assert graded(pairs[2:3], grader="exact")[0] == "F"


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        (["12", "twelve"], r"That makes \boxed{12}.", r"That makes \boxed{120}."),
        (["$2^n$"], r"\boxed{2^{n}}", r"\boxed{2n}"),
        (27.0, "27", "270"),
        ("27.0", r"\boxed{27}", r"\boxed{27.5}"),
        (27, "27.0", "027"),
        ("1.10", "1.10", "1.1"),
        ("7", "\\boxed{6}\nAnswer: 7", "\\boxed{7}\nAnswer: 6"),
        (r"So $\boxed{x+1}$.", "The answer is $x + 1$.", "The answer is $x$."),
    ],
)
def test_with_no_grader_named_answers_pass_as_data_sets_store_them(expected, right, wrong):
    assert graded([(right, expected), (wrong, expected)])[0] == "PF"


def test_exact_and_regex_stay_literal():
    assert graded([("27", "27.0"), (r"\boxed{7}", "7")], grader="exact")[0] == "FF"
    assert graded([("142", "42"), ("incorrect", "correct")], grader="regex")[0] == "PP"


def test_final_is_a_grader_and_a_check_and_names_what_it_read():
    pairs = [
        ("So the answer is gray.", ["grey", "gray"]),
        ("True, or is it? Answer: False", "True"),
    ]
    assert graded(pairs, checks=[{"grader": "final"}])[0] == "PF"
    letters, report = graded(pairs, grader="final", jobs=1)
    assert letters == "PF"
    reasons = [result.get("reason") for result in events_in(report["recording"], "result")]
    assert "got 'False', expected to end on 'True'" in reasons


def test_built_in_graders_do_not_see_thinking_and_the_users_own_does():
    pairs = [
        ("<think>Lyon?</think>\nParis", "Paris"),
        ("<think>Paris?</think>Lyon", "Paris"),
        ("<think>Paris", "Paris"),
    ]
    letters, report = graded(pairs, checks=[{"grader": "contains"}], jobs=1)
    assert letters == "PFF"
    assert graded(pairs, grader=lambda answer: answer.startswith("<think>"))[0] == "PPP"
    assert graded([("<think>a</think>b", "^<think>.+</think>")], grader="regex")[0] == "P"
    _, report = graded(pairs[2:])
    assert events_in(report["recording"], "result")[0]["mode"] == "only thinking"


def test_a_right_answer_that_fails_for_its_wording_brings_a_hint():
    _, report = graded([("It is Paris.", "Paris")])
    assert any("--grader final" in warning for warning in report["warnings"])
    _, report = graded([("Not Paris but Lyon.", "Paris")])
    assert not any("--grader" in warning for warning in report["warnings"])


def test_a_pattern_that_never_ends_is_a_fail_with_no_timeout_given(monkeypatch):
    monkeypatch.setattr(matching, "_PATTERN_SECONDS", 0.1)
    check = {"grader": "regex", "expected": "^(a|aa)+$"}
    letters, report = graded([{"input": "a" * 80 + "!", "checks": [check]}])
    assert letters == "F"
    assert "ran out of time" in events_in(report["recording"], "result")[0]["reason"]


def test_a_check_that_never_ends_is_a_fail():
    assert graded([("a", "a")], check="sleep 600", grader_timeout=0.1)[0] == "F"


def test_braces_in_a_pattern_mean_what_they_do_in_python():
    assert matches("regex", "Hello {id} aa", "Hello {id} a{2}")
    assert not matches("regex", "xyz", "(?:abc){e}")
