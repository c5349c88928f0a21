"""`--tape`, `bisect` and `rerun --from-tape`, through the command."""

import json
import signal
import subprocess
import sys

import pytest

from support import (
    chain,
    events_in,
    outcomes,
    passgrid,
    report_of,
    start,
    wait_until,
    write,
    write_tasks,
)
from support.servers import chat, error
from support.terminal import Terminal

AGENT = ("--", sys.executable, "-S", "agent.py", "{input}", "{seed}")


def taped(server, *chain_of, attempts=8, more=()):
    """Record a campaign, and return the words that name one of its failures."""
    write("agent.py", chain.AGENT)
    write("tasks.csv", f"id,input,expected\nt,{chain.task_input(*chain_of)},ok\n")
    options = [
        "--tasks",
        "tasks.csv",
        "--capture",
        "proxy",
        "--tape",
        "--seed",
        "1",
        "--record",
        "r.jsonl",
    ]
    report = report_of("run", *options, "-n", attempts, "--base-url", server.url, *more, *AGENT)
    return "r.jsonl", "--task", "t", "--attempt", outcomes(report)["t"].index("F") + 1


def sure_to_be_fixed(handler):
    """As `chain.model`, but no live reply goes wrong. So a search has no luck in it."""
    return json.loads(json.dumps(chain.model(handler)).replace("wrong", "right"))


def test_the_step_is_found_kept_and_left_out_of_the_figures(serve):
    server = serve(chain.model)
    trial = taped(server, 6, 4, 0.7, 0)
    before = report_of("report", "r.jsonl")
    server.replies = [sure_to_be_fixed]
    server.requests.clear()
    done = passgrid("bisect", *trial, "--format", "json")
    found = json.loads(done.stdout)

    assert (found["step"], found["trial_step"], found["calls"]) == (4, 8, 6)
    assert found["confidence"] >= 0.95
    assert "wrong" in found["reply"] and "right" in found["instead"]
    assert found["trials"] == sum(point["branches"] for point in found["curve"])
    assert all(each["passes"] == each["branches"] * (each["k"] < 4) for each in found["curve"])
    # Only the live calls reached the model, only they are counted, and each branch had its seed.
    assert len(server.requests) == sum(
        (6 - each["k"]) * each["branches"] for each in found["curve"]
    )
    assert found["tokens"] == 12 * len(server.requests)
    assert len({request.body["seed"] for request in server.requests}) == found["trials"]
    told = [done.stderr.index(words) for words in ("Up to 40", "The control failed", "Branch ")]
    assert told == sorted(told)

    assert report_of("report", "r.jsonl") == before
    explained = report_of("explain", "r.jsonl")["failures"]
    (suspects,) = [each["suspects"] for each in explained if each["attempt"] == trial[-1]]
    assert (suspects[0]["kind"], suspects[0]["step"]) == ("tested", 8)
    # A search that finds nothing does not undo it.
    assert report_of("bisect", *trial, "--max-trials", 1)["step"] is None
    assert "model call 4" in report_of("show", *trial)["tested"]


def test_a_task_that_never_passes_has_no_single_step(serve):
    trial = taped(serve(chain.model), 3, 1, 0, 0)
    found = report_of("bisect", *trial)
    assert found["step"] is None and "seldom pass" in found["reason"]


def test_a_control_that_passes_points_away_from_the_model(serve):
    server = serve(chain.model)
    trial = taped(server, 3, 1, 1, 0, attempts=1, more=("--check", "test -e mended"))
    write("mended", "")
    server.requests.clear()
    found = report_of("bisect", *trial)
    assert (found["step"], found["trials"], server.requests) == (None, 0, [])
    assert "environment or the grader" in found["reason"]
    assert "played back the same replies" in str(report_of("explain", "r.jsonl")["findings"])


def test_a_world_that_broke_since_is_not_blamed_on_the_first_reply(serve):
    check = "--check", "test {answer} = ok && test ! -e outage"
    trial = taped(serve(chain.model), 3, 2, 0.7, 0, more=check)
    write("outage", "")
    found = report_of("bisect", *trial)
    assert found["step"] is None and "has changed since" in found["reason"]


def test_the_first_reply_is_blamed_by_branches_alone(serve):
    server = serve(chain.model)
    trial = taped(server, 3, 1, 0.7, 0)
    server.replies = [sure_to_be_fixed]
    found = report_of("bisect", *trial)
    assert found["step"] == 1 and "right" in found["instead"]
    assert found["curve"][0]["k"] == 0 and found["curve"][0]["passes"] >= 2


def test_a_reply_that_lost_a_secret_is_not_blamed(serve):
    key = "ghp_R8d7Kq2Lm9Xc4Vb6Nz1Tj5Hs3Wf0Ya8Ue2Gi"

    def with_a_key(model):
        return lambda handler: json.loads(
            json.dumps(model(handler)).replace("wrong", f"wrong {key}")
        )

    server = serve(with_a_key(chain.model))
    trial = taped(server, 3, 2, 0.7, 0)
    server.replies = [sure_to_be_fixed]
    found = report_of("bisect", *trial)
    assert found["step"] is None and "with a secret masked" in found["reason"]
    assert "with a secret masked" in found["warnings"][-1]


def test_harmless_differences_can_be_ignored(serve):
    write("world", "ticket #50524")
    trial = taped(serve(chain.model), 3, 1, 0, 0, attempts=1)
    write("world", "ticket #38317")
    assert "--ignore" in report_of("bisect", *trial, code=4)["reason"]
    assert report_of("bisect", *trial, "--ignore", r"#\d+", "--max-trials", 1)["curve"]
    passgrid("rerun", *trial, "--from-tape", "--ignore", r"#\d+", code=1)
    for pattern in ("(", "a{99999999999}"):
        refusal = passgrid("bisect", *trial, "--ignore", pattern, code=2)
        assert "no regular expression" in refusal.stderr


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("world", "the disk is full", "in model call 2, the tool text has"),
        ("agent.py", "print('no')", "ended without making model call 1"),
        ("agent.py", chain.AGENT.replace('"m"', '"other"'), "model: other"),
    ],
)
def test_a_run_that_differs_from_the_tape_has_no_verdict(serve, file, text, words):
    server = serve(chain.model)
    trial = taped(server, 3, 1, 0, 0, attempts=1)
    write(file, text)
    server.requests.clear()
    found = report_of("bisect", *trial, code=4)
    assert found["step"] is None and words in found["reason"]
    assert words in passgrid("rerun", *trial, "--from-tape", code=4).stderr
    assert not server.requests


def test_budgets_hold_and_errors_count_for_neither_side(serve):
    server = serve(chain.model)
    trial = taped(server, 6, 4, 0.7, 0)
    server.requests.clear()
    found = report_of("bisect", *trial, "--max-tokens", 100, code=4)
    assert found["step"] is None and 0 < found["tokens"] == 12 * len(server.requests) <= 100
    assert "cannot be enforced" in passgrid("bisect", *trial, "--max-cost", 1, code=2).stderr
    server.replies = [error(503)]
    found = report_of("bisect", *trial, code=4)
    assert (found["step"], found["curve"]) == (None, []) and "503" in found["reason"]


def test_a_deadline_or_ctrl_c_ends_branches_that_hang(serve):
    server = serve(chain.model)
    trial = taped(server, 6, 4, 0.7, 0)
    server.replies = [lambda handler: handler.released.wait() and None]
    assert "--max-time" in report_of("bisect", *trial, "--max-time", 1, code=4)["reason"]
    server.requests.clear()
    with start("bisect", *trial) as search:
        wait_until(lambda: len(server.requests) == 4)  # They run at once.
        search.send_signal(signal.SIGHUP)
        with pytest.raises(subprocess.TimeoutExpired):
            search.wait(0.5)  # A search outlives its terminal.
        search.send_signal(signal.SIGINT)
        assert "it was stopped" in search.communicate()[0] and search.returncode == 130


def test_what_cannot_be_bisected_is_refused(serve):
    assert "--capture proxy" in passgrid("run", "--tape", "--", "true", code=2).stderr
    passgrid("run", "-n", 1, "--record", "plain.jsonl", "--", "false")
    for command in (["bisect"], ["rerun", "--from-tape"]):
        refusal = passgrid(*command, "plain.jsonl", "--task", 1, "--attempt", 1, code=2).stderr
        assert "has no tape" in refusal and "--tape" in refusal
    taped(serve(chain.model), 2, 1, 0.7, 0)
    passing = outcomes(report_of("report", "r.jsonl"))["t"].index("P") + 1
    refusal = passgrid("bisect", "r.jsonl", "--task", "t", "--attempt", passing, code=2).stderr
    assert "not graded as a fail" in refusal


def test_a_tape_grows_linearly_though_the_results_repeat(serve):
    write("tools.py", "def work(way: str, part: int):\n    return 'same ' * 50")
    sizes = []
    for calls in (20, 80):
        server = serve(*[chat(None, ("work", {"way": "a", "part": 1}))] * calls, chat("ok"))
        model = "--model", "m", "--base-url", server.url, "--tools", "tools:work"
        options = "--max-steps", 99, "--tasks", write_tasks(1), "--record", f"{calls}.jsonl"
        passgrid("run", "-n", 1, "--tape", *model, *options)
        sizes.append(len(json.dumps(events_in(f"{calls}.jsonl", "detail")[0]["tape"])))
    assert sizes[1] < 4.2 * sizes[0]


def test_calls_that_overlapped_are_known_by_their_requests(serve):
    write(
        "agent.py",
        """
        import json, os, urllib.request
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        def ask(text):
            body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]})
            reply = json.load(urllib.request.urlopen(url, body.encode()))
            return reply["choices"][0]["message"]["content"]
        print(sorted((text, ask(text)) for text in open("order").read().split()))
        """,
    )
    write("order", "a b c")
    server = serve(lambda handler: chat(handler.body["messages"][0]["content"].upper()))
    options = ["-n", "1", "--capture", "proxy", "--tape", "--record", "r.jsonl", "--base-url"]
    passgrid("run", *options, server.url, "--", sys.executable, "agent.py")
    write("order", "c a b")
    again = passgrid("rerun", "r.jsonl", "--task", 1, "--from-tape").stdout
    assert again.strip() == "[('a', 'A'), ('b', 'B'), ('c', 'C')]" and len(server.requests) == 3


def test_the_demo_needs_no_key_and_a_key_starts_the_search():
    demo = ["demo", "--tape", "--fast", "--seed", "1", "--only", "late-1", "--record", "r.jsonl"]
    attempt = outcomes(report_of(*demo))["late-1"].index("F") + 1
    trial = "r.jsonl", "--task", "late-1", "--attempt", str(attempt)
    assert "amount=100.0" in passgrid("rerun", *trial, "--from-tape", code=1).stderr
    with Terminal("replay", *trial) as screen:
        screen.expect("Suspect")
        screen.send("b")
        screen.expect("Up to 40 branches")
        screen.send("\r")
        screen.expect("Result")
        screen.send("q")
        screen.expect("Tested")
        screen.send("q")
        assert screen.exit_code() == 0
    assert len(events_in("r.jsonl", "review")) == 1
