"""Simulated conversations with one planted bad step, and the trivial rules to beat on them."""

import json
import random
from collections.abc import Callable
from typing import Any, NamedTuple

KINDS = ("wrong argument", "skipped step", "wrong tool result")
_SYLLABLES = ("ka", "zu", "mir", "ton", "vel", "osh", "pra", "lin", "dex", "gu")


class Call(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    result: str
    writes: bool = False


def generate(
    kind: str, seed: int, tasks: int = 40, attempts: int = 6, stages: int = 3, noisy: bool = False
) -> tuple[list[dict[str, Any]], dict[tuple[str, int], int], set[str]]:
    """Trials in tau-bench's format, each failure's planted message, and the tools that write.

    Tool names are made up. With `noisy`, results carry a time and changes carry a free note.
    """
    chance = random.Random(seed)
    names = chance.sample([a + b + c for a in _SYLLABLES for b in _SYLLABLES for c in "xn"], 12)
    reads, writes = names[:7], names[7:]
    trials, labels = [], {}
    for task in range(tasks):
        plan = [_stage(chance, reads, writes, f"{task}-{stage}") for stage in range(stages)]
        for attempt in range(attempts):
            calls = [call for stage in plan for call in _varied(chance, stage, reads)]
            if failing := chance.random() < 0.4:
                needed = [call for stage in plan for call in stage]
                labels[str(task), attempt + 1] = 2 + 2 * _plant(chance, kind, calls, needed)
            calls = [_with_noise(chance, call) for call in calls] if noisy else calls
            trial = {"task_id": task, "trial": attempt, "reward": float(not failing)}
            trials.append(trial | {"traj": _messages(calls)})
    return trials, labels, set(writes)


def _stage(chance: random.Random, reads: list[str], writes: list[str], name: str) -> list[Call]:
    lookups = [
        Call(
            tool, {"id": f"{name}-{n}"}, json.dumps({"value": chance.randrange(100), "open": True})
        )
        for n, tool in enumerate(chance.sample(reads, 2))
    ]
    arguments = {"id": name, "amount": chance.randrange(100)}
    return [*lookups, Call(chance.choice(writes), arguments, "ok", writes=True)]


def _varied(chance: random.Random, stage: list[Call], reads: list[str]) -> list[Call]:
    *lookups, change = stage
    if chance.random() < 0.5:
        other = chance.randrange(30)
        lookups.append(
            Call(chance.choice(reads), {"id": f"x{other}"}, json.dumps({"value": other}))
        )
    if chance.random() < 0.15:
        lookups.append(chance.choice(lookups))
    chance.shuffle(lookups)
    if chance.random() < 0.1:
        lookups.insert(0, Call(lookups[0].tool, {"id": "?"}, "Error: there is no such id"))
    return [*lookups, change]


def _plant(chance: random.Random, kind: str, calls: list[Call], needed: list[Call]) -> int:
    """Spoil one call, let later ones suffer from it, and return its index."""
    on_result = kind == "wrong tool result"
    at = calls.index(chance.choice([call for call in needed if call.writes != on_result]))
    if kind == "skipped step":
        del calls[at]
    elif on_result:
        calls[at] = calls[at]._replace(result=json.dumps({"value": -1, "open": True}))
    else:
        calls[at] = calls[at]._replace(arguments=calls[at].arguments | {"amount": -1})
    for later in range(at + 1, len(calls)):
        if calls[later].writes and (luck := chance.random()) < 0.5:
            spoiled = calls[later]._replace(arguments=calls[later].arguments | {"amount": -2})
            refused = calls[later]._replace(result="Error: the state is not as expected")
            calls[later] = spoiled if luck < 0.3 else refused
    return at


def _with_noise(chance: random.Random, call: Call) -> Call:
    if call.writes:
        return call._replace(arguments=call.arguments | {"note": f"note {chance.random()}"})
    if call.result.startswith("{"):
        return call._replace(result=json.dumps(json.loads(call.result) | {"at": chance.random()}))
    return call


def _messages(calls: list[Call]) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = [{"role": "system", "content": "Help."}]
    messages.append({"role": "user", "content": "Please deal with this."})
    for number, call in enumerate(calls):
        function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
        made = [{"id": f"c{number}", "type": "function", "function": function}]
        messages.append({"role": "assistant", "content": None, "tool_calls": made})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": call.result})
    return [*messages, {"role": "assistant", "content": "All done."}]


class Made(NamedTuple):
    message: int
    tool: str
    arguments: Any
    worked: bool


def calls_in(trial: dict[str, Any]) -> list[Made]:
    messages = trial["traj"]
    return [
        Made(
            *(at, call["function"]["name"], json.loads(call["function"]["arguments"])),
            not str(messages[at + 1 + n]["content"]).startswith("Error"),
        )
        for at, message in enumerate(messages)
        for n, call in enumerate(message.get("tool_calls") or ())
    ]


def trivial_hits(
    trials: list[dict[str, Any]], labels: dict[tuple[str, int], int], writing: set[str]
) -> dict[str, int]:
    """The rules are told which tools change state. passgrid has to find that out."""
    rules: dict[str, Callable[[Made, bool], bool]] = {
        "first call no passing trial made": lambda call, new: new,
        "first state-changing call": lambda call, new: call.tool in writing,
        "last call": lambda call, new: True,
        "first state-changing call no passing trial made": lambda c, new: new and c.tool in writing,
    }
    hits = dict.fromkeys(rules, 0)
    for trial in trials:
        if (label := labels.get((str(trial["task_id"]), trial["trial"] + 1))) is None:
            continue
        passing = [t for t in trials if t["task_id"] == trial["task_id"] and t["reward"] == 1]
        known = [call[1:3] for each in passing for call in calls_in(each)]
        for name, fits in rules.items():
            picked = [
                call.message for call in calls_in(trial) if fits(call, call[1:3] not in known)
            ]
            hits[name] += picked[-1:] == [label] if name == "last call" else picked[:1] == [label]
    return hits


def reference_labels(trials: list[dict[str, Any]]) -> tuple[dict[tuple[str, int], int], set[str]]:
    """For tau-bench: a failure's first successful change that the task's reference lacks.

    Only failures with a passing sibling get one. Also returns the tools that change state.
    """
    verbs = ("book", "cancel", "update", "send", "modify", "return", "exchange")
    writing = {call.tool for t in trials for call in calls_in(t) if call.tool.startswith(verbs)}
    passed = {trial["task_id"] for trial in trials if trial["reward"] == 1}
    labels = {}
    for trial in trials:
        if trial["reward"] < 1 and trial["task_id"] in passed:
            wanted = [(act["name"], act["kwargs"]) for act in trial["info"]["task"]["actions"]]
            for call in reversed(calls_in(trial)):
                if call.tool in writing and call.worked and call[1:3] not in wanted:
                    labels[str(trial["task_id"]), trial["trial"] + 1] = call.message
    return labels, writing
