"""What is said of shell agents, whose trials share hardly a call."""

import json
import random
import sys

import pytest

from passgrid.core.analysis.diagnosis.weights import Sign, admitted_signs
from passgrid.core.base.text import masked
from passgrid.core.records import events
from passgrid.core.records.events import Outcome, Step, StepKind, StopRule, Task

from support import ROOT, passgrid, public_data, report_of, write
from support.recordings import record

sys.path.insert(0, str(ROOT / "benchmarks"))


def shell(command, result=""):
    return Step(StepKind.TOOL, "bash", result, {"command": command})


def usual_steps(chance):
    listing = f"-rw-r--r-- 1 root 220 Aug  {chance.randint(1, 9)} 2{chance.randint(0, 3)}:10 a.c"
    own = [shell(f"try {chance.random()}") for _ in range(chance.randint(9, 11))]
    tests = shell("python test.py", f"error {chance.random()}")
    return [shell("ls -la", listing), *own, shell("cc > out.bin"), tests, shell("echo HAND_IN")]


def explained(rows, change):
    """P and Q are passes. `change` gets a letter and the steps, and returns other details."""
    chance = random.Random(0)
    tasks = [Task(name, "Write /app/out.bin.") for name in rows]
    rule = StopRule(max(map(len, rows.values())))
    header = events.Header(2, "abcd1234", "c", "", tasks, ["default"], rule, 0, 0.95)
    lines = [header]
    for name, letters in rows.items():
        for attempt, letter in enumerate(letters, 1):
            fields = {"steps": usual_steps(chance), "answer": f"Done {chance.random()}"}
            fields |= change(letter, fields["steps"]) or {}
            lines.append(events.TrialDetail(name, attempt, "default", **fields))
            outcome = Outcome.PASS if letter in "PQ" else Outcome.FAIL
            lines.append(events.TrialFinished(name, attempt, "default", outcome))
    return report_of("explain", record(lines))


def kinds(report):
    return [[each["kind"] for each in failure["suspects"][:1]] for failure in report["failures"]]


def test_dates_and_the_agents_own_scripts_blame_no_one():
    report = explained({f"t{n}": "PPPPFPPPP"[n % 5 :][:5] for n in range(8)}, lambda *_: None)
    assert kinds(report) == [[]] * 8
    assert {flip["blame"] for flip in report["flips"]} == {"none"}
    assert all("no step that stands out" in finding["text"] for finding in report["findings"])


def test_twenty_failures_read_as_three_causes():
    def change(letter, steps):
        return {
            "S": {"steps": steps[:-1]},
            "W": {"steps": [*steps[:-3], *steps[-2:]]},
            "C": {"failed_checks": ["test_size"]},
        }.get(letter)

    rows = {f"t{n}": "PPP" + "SWC"[n % 3] + "SWC"[n % 2] for n in range(10)}
    findings = explained(rows, change)["findings"]
    assert [(each["failures"], each["text"].partition(" tasks ")[2]) for each in findings] == [
        (9, "never submitted."),
        (8, "never mentioned a file that the task names and the passes used."),
        (3, "failed the check `test_size`."),
    ]


def test_a_sign_that_many_passes_show_is_not_believed():
    def change(letter, steps):
        return {"steps": [*steps[:-3], *steps[-2:]]} if letter in "QF" else None

    rows = {f"t{n}": "PPQP" for n in range(8)}
    assert kinds(explained(rows | {"last": "PPPF"}, change)) == [[]]


def showing(trials, **counts):
    """Trials of which some show a sign, each another trial."""
    signs = [{Sign[name]} for name, count in counts.items() for _ in range(count)]
    return signs + [set()] * (trials - len(signs))


@pytest.mark.parametrize(
    "passes, alarms, is_believed", [(3, 0, True), (25, 2, False), (29, 2, True), (200, 17, False)]
)
def test_few_passes_must_show_a_smaller_share_of_false_alarms(passes, alarms, is_believed):
    admitted = admitted_signs(showing(passes, STRONG_STEP=alarms), showing(10, STRONG_STEP=1))
    assert (Sign.STRONG_STEP in admitted) == is_believed


def test_testing_more_signs_gives_chance_no_more_room():
    passes = showing(42, FAIR_STEP=4, WEAK_STEP=4)
    assert Sign.FAIR_STEP in admitted_signs(passes, showing(10, FAIR_STEP=4))
    assert Sign.FAIR_STEP not in admitted_signs(passes, showing(10, FAIR_STEP=4, WEAK_STEP=1))


def edited(line):
    diff = f"--- a/total.py\n+++ b/total.py\n@@ -1 +1 @@\n-return a - b\n+{line}\n"
    return {"diff": diff}


@pytest.mark.parametrize("has_steps", [True, False])
def test_a_wrong_edit_is_found_among_two_valid_ones(has_steps):
    lines = {"P": "return a + b", "Q": "return sum([a, b])", "F": "return a * b"}

    def change(letter, steps):
        steps.insert(3, shell(f"echo '{lines[letter]}' > total.py"))
        return edited(lines[letter]) | {"steps": steps if has_steps else []}

    report = explained({"a": "PQFPQ", "b": "FQQPF"}, change)
    first = report["findings"][0]
    assert first["failures"] == 3 and all(line in first["evidence"] for line in lines.values())
    assert {trial["step"] for trial in first["trials"]} == {4 if has_steps else None}
    assert {flip["blame"] for flip in report["flips"]} == {"agent"}


def test_a_lone_small_edit_is_named_if_a_test_failed_on_it():
    lines = {"P": "return a + b", "Q": "return sum([a, b])", "F": "return a * b"}

    def change(letter, steps):
        return edited(lines[letter]) | {"failed_checks": ["test_total"] if letter == "F" else []}

    assert kinds(explained({"a": "PQFP"}, change)) == [["edit"]]


def test_an_edit_says_nothing_where_every_trial_has_its_own():
    lines = iter(range(99))
    report = explained(
        {f"t{n}": "PPFP" for n in range(5)}, lambda letter, steps: edited(f"return {next(lines)}")
    )
    assert kinds(report) == [[]] * 5


def test_comments_do_not_hide_a_wrong_edit_and_a_lost_line_is_one():
    notes = iter(range(99))

    def change(letter, steps):
        line = {"P": "return a + b", "Q": "return sum([a, b])", "F": "return a * b"}.get(letter)
        diff = edited(line or "return a + b")["diff"] + f"+# Note {next(notes)}\n"
        return {"diff": diff + ("-total = 0\n" if letter == "D" else "")}

    findings = explained({"a": "PQFPQF", "b": "DQQPD"}, change)["findings"]
    assert (
        "`return a * b` in `total.py`, where the passes wrote `return a + b`"
        in findings[0]["evidence"]
    )
    assert "it took `total = 0` out of `total.py`" in findings[1]["evidence"]


def test_a_closing_command_is_known_by_its_program():
    words = iter(range(99))

    def change(letter, steps):
        ending = [shell(f"submit --message {next(words)}")] if letter == "P" else []
        return {"steps": steps[:-1] + ending}

    assert kinds(explained({f"t{n}": "PPFP" for n in range(4)}, change)) == [["unsubmitted"]] * 4


@pytest.mark.parametrize(
    ("instead", "kind"),
    [
        (shell("cc > out.bin.tmp"), "unused-file"),
        (shell("cat out.bin", "cat: out.bin: No such file or directory"), "missing-file"),
    ],
)
def test_a_mention_of_a_file_need_not_be_a_use(instead, kind):
    def change(letter, steps):
        return {"steps": [*steps[:-3], instead, *steps[-2:]]} if letter == "F" else None

    assert kinds(explained({"a": "PPFP", "b": "FPPP"}, change)) == [[kind]] * 2


def test_one_cause_is_one_finding_though_it_also_fails_a_check():
    def change(letter, steps):
        return {"steps": steps[:-1], "failed_checks": ["test_a"]} if letter == "F" else None

    (finding,) = explained({"a": "PPFP", "b": "FPPP"}, change)["findings"]
    assert finding["text"].endswith("never submitted, and failed the check `test_a`.")


@pytest.mark.parametrize("rows", ["PF", "FFF"])
def test_without_two_passes_free_wording_is_no_suspect(rows):
    words = iter(range(99))

    def change(letter, steps):
        return {
            "steps": [Step(StepKind.TOOL, "write_file", "ok", {"text": f"draft {next(words)}"})]
        }

    report = explained({f"t{n}": rows for n in range(4)}, change)
    assert not any(kinds(report)) and {flip["blame"] for flip in report["flips"]} <= {"none"}


def test_a_suspect_quotes_only_what_the_passes_share():
    words = iter(range(99))

    def change(letter, steps):
        save = Step(StepKind.TOOL, "save", "ok", {"path": "a", "note": f"n{next(words)}"})
        return {"steps": [Step(StepKind.TOOL, "look"), *[save] * (letter == "P")]}

    (failure,) = explained({"a": "PPFP"}, change)["failures"]
    assert failure["suspects"][0]["why"].endswith('had called save(path="a")')


JUNIT = '<testsuite><testcase classname="t" name="b"><failure/></testcase><testcase name="c"/></testsuite>'
CTRF = {
    "results": {"tests": [{"name": "t::b", "status": "failed"}, {"name": "c", "status": "passed"}]}
}


@pytest.mark.parametrize(
    ("check", "names"),
    [
        ("cat junit > {dir}/out.xml; false", ["t::b"]),
        ("cat ctrf > {dir}/out.json; false", ["t::b"]),
        ("false stale.xml", []),
        ("echo 'FAILED t.py::b - assert 1'; false", ["t.py::b"]),
        ("echo 'FAIL: test_b (t.T.test_b)'; false", ["test_b"]),
    ],
)
def test_a_check_names_the_tests_that_failed(check, names):
    for name, text in {"junit": JUNIT, "stale.xml": JUNIT, "ctrf": json.dumps(CTRF)}.items():
        write(name, text)
    passgrid("run", "-n", 1, "--check", check, "--", "true")
    assert report_of("explain")["failures"][0]["failed_checks"] == names


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [("ctrf.json", json.dumps(CTRF), ["t::b"]), ("j.xml", JUNIT, ["t::b"]), ("ctrf.json", "{", [])],
)
def test_harbors_verifier_names_them_too(name, text, names):
    result = {"trial_name": "a__1", "task_name": "a", "verifier_result": {"rewards": {"reward": 0}}}
    write("job/a__1/result.json", json.dumps(result))
    write(f"job/a__1/verifier/{name}", text)
    assert report_of("explain", "job")["failures"][0]["failed_checks"] == names


@pytest.mark.parametrize(
    ("one", "other", "are_alike"),
    [
        ("Aug  8 23:54 a.c", "Sep 12 01:00 a.c", True),
        ("at 2026-01-02T03:04:05.678Z", "at 2026-11-12T13:14:15Z", True),
        ("Ran 3 tests in 0.002s", "Ran 3 tests in 1.5s", True),
        ("Ran 3 tests in 0.002s", "Ran 4 tests in 0.002s", False),
        ("/tmp/tmpab12/a.c, PID: 17", "/tmp/tmpzz_9/a.c, PID: 2041", True),
        ("[main 32cca7f] fix, 20.6 MB/s", "[main 1234567] fix, 52.1 MB/s", True),
        ("tmpie35mz9u.txt", "tmpxqmnno7b.txt", True),
        ("order 1234567 was defaced", "order 7654321 was effaced", False),
        ("balance 100", "balance 900", False),
    ],
)
def test_what_is_masked(one, other, are_alike):
    assert (masked(one) == masked(other)) == are_alike


@pytest.mark.parametrize("name", ["shell-agent-reruns", "tau-bench/gpt-4o-airline.json"])
def test_the_placebo_on_real_trials(name):
    import bench_placebo as bench

    with bench.open_source(public_data(name)) as recording:
        trials = bench.findings_of(recording).trials
        falsely_named, relabelled = bench.placebo(trials)
        named, failures = bench.named_and_all(trials)
    assert falsely_named <= 0.1 * relabelled
    assert named >= 0.25 * failures
