"""Every key here is made up."""

import base64
import html
import json
import os
import stat
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import head_and_tail
from passgrid.core.input.identity import current_tasks, is_same_task
from passgrid.core.input.secrets import Secrets, looks_secret, unmask_data
from passgrid.core.records.events import Outcome, Step, Task, TrialDetail, TrialFinished

from support import passgrid

BODY = "Vt5mQ1xR8cJe3LbN0zHw7KdY2uFa9PgS4oEi6Tn"
AWKWARD = 'pR7/wq+Zx9 "Lm4&é>Ty1\\Kd8=Hs3?~~Bv6nC0aXe5GjU2fWo7Qi9Dk1Mz4'
SHOP = Secrets([("SHOP_SECRET", AWKWARD)])


def in_base64(prefix, encode=base64.b64encode):
    return encode(f"{prefix}{AWKWARD}\n".encode()).decode()


ENCODED = {
    "plain": AWKWARD,
    "url": quote(AWKWARD, safe=""),
    "path": quote(AWKWARD),
    "form": quote_plus(AWKWARD),
    "json": json.dumps(AWKWARD),
    "hex": AWKWARD.encode().hex(),
    **{f"base64 after {prefix!r}": in_base64(prefix) for prefix in ("", "u", "u:")},
    "url twice": quote(quote(AWKWARD, safe="")),
    "url in lower case": quote(AWKWARD, safe="").replace("%2F", "%2f"),
    "json twice": json.dumps(json.dumps(AWKWARD, ensure_ascii=False)),
    "json three times": json.dumps(json.dumps(json.dumps(AWKWARD))),
    "json by PHP and Go": json.dumps(AWKWARD).replace("/", "\\/").replace("&", "\\u0026"),
    "html": html.escape(AWKWARD),
    "base64 for URLs": in_base64("u:", base64.urlsafe_b64encode),
    "base64 in a URL": quote(in_base64("u:"), safe=""),
    "base64 in lines": in_base64("x" * 55, base64.encodebytes),
}


@pytest.mark.parametrize("how", ENCODED)
def test_a_secret_is_masked_however_it_is_written(how):
    step = SHOP.mask_data(Step("tool", "get", arguments={"sent": [f"a {ENCODED[how]} b"]}))
    (masked,) = step.arguments["sent"]
    before, _, after = masked.partition("[secret:SHOP_SECRET")
    assert after and len(after.partition("]")[2]) < 10 and len(before.replace("eHh4", "")) < 10
    assert SHOP.mask(masked) == masked


@pytest.mark.parametrize("how", list(ENCODED)[:9])
def test_a_usual_spelling_comes_back_as_it_was(how):
    missing = set()
    assert unmask_data(SHOP.mask(ENCODED[how]), {"SHOP_SECRET": AWKWARD}, missing) == ENCODED[how]
    assert not missing


def test_an_unusual_spelling_is_asked_for_and_not_guessed():
    missing = set()
    unmask_data(SHOP.mask(ENCODED["html"]), {"SHOP_SECRET": AWKWARD}, missing)
    assert missing == {"SHOP_SECRET_ENCODED"}


def test_secrets_are_masked_whole_or_cut():
    secrets = Secrets([("API_KEY", BODY), ("DB_URL", "pg://me:hunter2222@db/x")])
    assert secrets.mask(f"got '{BODY[:12]}…'") == "got '[secret:API_KEY]…'"
    assert secrets.mask("pg://me:hunter2222@db") == "pg://me:[secret:DB_URL]@db"
    cut = secrets.mask(head_and_tail(f"<{BODY}{' ' * 99}{BODY}>", 40))
    assert cut == "<[secret:API_KEY]\n[… 139 characters cut …]\n[secret:API_KEY]>"
    assert not any(
        map(looks_secret, ["PATH", "PASSGRID_SEED", "MAX_TOKENS", "SSH_AUTH_SOCK", "PWD"])
    )


@pytest.mark.parametrize("prefix", ["sk-", "sk-ant-api03-", "gho_", "hf_", "AIza", "xoxb-1-"])
def test_a_well_known_shape_is_masked_in_any_variable_or_in_none(prefix):
    key = prefix + BODY
    assert Secrets([("BOT", f"use {key}")]).mask(f"({key})") == "([secret:BOT])"
    first, second = Secrets([]).mask_data([f"a\n{key}.", f"a\n{key}x."])
    assert first.startswith("a\n[secret:KEY_") and first.endswith("].") and first != second


@pytest.mark.parametrize(
    "text",
    [
        "GET /v1?q=1&api_key={}&page=2",
        '{{"url": "https://x.test/?a=1\\u0026Token={}"}}',
        "<a href='/f?a=1&amp;sig={}'>",
        "postgres://app:{}@db/x",
        "> Authorization: Bearer {}",
        "{{'authorization': 'Basic {}'}}",
    ],
)
def test_a_key_is_known_by_its_place(text):
    before, after = text.format("\0").split("\0")
    masked = Secrets([]).mask(text.format(BODY))
    assert BODY[:8] not in masked and masked.startswith(f"{before}[secret:")
    assert masked.endswith(f"]{after}")


@pytest.mark.parametrize(
    "text",
    [
        f"task-{BODY} and risk_{BODY}",
        "sk-learn-pipeline-for-text-classification-2024",
        "ghp_" + "x" * 36,
        "/v1?api_key=YOUR_API_KEY&key=customer_shipping_address&code=404&token={token}",
        f"/v1?page_token={BODY}&sort_key={BODY} monkey={BODY}",
        "postgres://user:password@localhost:5432/db and http://localhost:8080/a@b",
        "Bearer authentication-is-explained-below",
        "3f2a9c1e7b4d8f60a5c3e2d1b0a99887766554433",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert SHOP.mask(text) == text


def test_a_weak_password_changes_no_name_and_no_word_of_the_format():
    secrets = Secrets([("DB_PASSWORD", "unfinished"), ("API_KEY_1", "API_KEY_1")])
    result = TrialFinished("unfinished-1", 1, "a", Outcome.UNFINISHED, reason="API_KEY_1 unset")
    twice = secrets.mask_data(secrets.mask_data(result))
    assert (twice.task, twice.outcome) == ("unfinished-1", Outcome.UNFINISHED)
    assert twice.reason == "[secret:API_KEY_1] unset"
    untouched = TrialDetail("t", 1, "a", answer="nothing of the kind")
    assert secrets.mask_data(untouched) is untouched


def test_a_masked_task_is_recognised_and_put_back(monkeypatch):
    task = Task("t", f"Log in with {BODY} now.", fields={"also": [BODY]})
    recorded = Secrets([("SHOP_KEY", BODY)]).mask_data(task)
    assert BODY not in repr(recorded)
    assert is_same_task(recorded, task)
    edited = Task("t", f"Log in with {BODY} and pay now.", fields=task.fields)
    assert not is_same_task(recorded, edited)
    assert current_tasks([recorded], {"t": task}) == [task]
    with pytest.raises(PassgridError, match="SHOP_KEY"):
        current_tasks([recorded], {})
    monkeypatch.setenv("SHOP_KEY", BODY)
    assert current_tasks([recorded], {}) == [task]


def test_the_agent_gets_a_tasks_key_and_the_private_recording_does_not():
    Path("tasks.txt").write_text(f"Use sk-{BODY}\n")
    agent = "--", "sh", "-c", "tee -a seen"
    usual = os.umask(0)
    try:
        done = passgrid("run", "--tasks", "tasks.txt", "-n", 1, "--record", "r.jsonl", *agent)
    finally:
        os.umask(usual)
    assert Path("seen").read_text().count(BODY) == 1
    assert BODY not in Path("r.jsonl").read_text() + done.stdout + done.stderr
    assert stat.S_IMODE(os.stat("r.jsonl").st_mode) == 0o600


def test_an_id_that_holds_a_key_is_refused():
    Path("tasks.csv").write_text(f"id,input\nsk-{BODY},Go.\n")
    said = passgrid("run", "--tasks", "tasks.csv", "--", "true", code=2).stderr
    assert "another id" in said and BODY not in said
