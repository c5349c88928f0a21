"""Small files in other tools' formats, written from their descriptions."""

import io
import json
import warnings
from pathlib import Path

from passgrid.core.analysis.importers.inspect_log import zipfile

from support import write

ROWS = {"2": "PF", "10": "EP"}
TRIALS = [
    (task, attempt, letter) for task, row in ROWS.items() for attempt, letter in enumerate(row, 1)
]
CALL = {"id": "c", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
MESSAGES = [
    {"role": "user", "content": "question"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "3"},
    {"role": "assistant", "content": "done"},
]


def dump(name, data):
    return write(name, json.dumps(data, indent=1))


def inspect_sample(task, attempt, letter, said="3"):
    messages = [
        MESSAGES[0],
        {
            "role": "assistant",
            "content": [],
            "tool_calls": [{"id": "c", "function": "add", "arguments": {"a": 1}}],
        },
    ]
    messages.append({"role": "tool", "tool_call_id": "c", "content": "attachment://x"})
    ending = (
        {"error": {"message": "down"}}
        if letter == "E"
        else {"scores": {"match": {"value": "C" if letter == "P" else "I"}}}
    )
    usage = {"m": {"input_tokens": 3, "output_tokens": 1, "total_cost": 0.25}}
    return {
        "id": task,
        "epoch": attempt,
        "input": "question",
        "messages": messages,
        "attachments": {"x": said},
        "model_usage": usage,
        "working_time": float("nan"),
        **ending,
    }


def inspect_header(status="success", tasks=tuple(ROWS), epochs=2):
    return {
        "status": status,
        "eval": {
            "task": "sums",
            "task_id": "T",
            "dataset": {"sample_ids": list(tasks)},
            "config": {"epochs": epochs},
        },
    }


def inspect_archive(name, samples, header=None, method=zipfile.ZIP_ZSTANDARD):
    header, data = header or inspect_header(), io.BytesIO()
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(data, "w", method) as archive:
        archive.writestr("_journal/start.json", json.dumps({"eval": header["eval"]}))
        for sample in samples:
            archive.writestr(
                f"samples/{sample['id']}_epoch_{sample['epoch']}.json", json.dumps(sample)
            )
        if header["status"] != "started":
            archive.writestr("header.json", json.dumps(header))
    Path(name).write_bytes(data.getvalue())
    return Path(name)


def harbor_trial(task, attempt, letter, said="3"):
    # Folder names sort against the order in time, as random ones may.
    folder = f"job/{task}__{9999 - attempt}"
    step = {
        "source": "agent",
        "message": "",
        "tool_calls": [{"tool_call_id": "c", "function_name": "add", "arguments": {"a": 1}}],
    }
    step["observation"] = {"results": [{"source_call_id": "c", "content": said}]}
    dump(
        f"{folder}/agent/trajectory.json",
        {
            "steps": [
                {"source": "user", "message": "question"},
                step | {"is_copied_context": True},
                step,
            ]
        },
    )
    result = {
        "task_name": task,
        "trial_name": folder,
        "agent_info": {"name": "a"},
        "agent_result": {"cost_usd": 0.25},
    }
    result |= {
        "started_at": f"2026-01-01T00:{attempt // 60:02}:{attempt % 60:02}",
        "exception_info": {"exception_type": "EnvironmentStartTimeoutError"},
    }
    return dump(
        f"{folder}/result.json",
        result
        | {
            "verifier_result": None
            if letter == "E"
            else {"rewards": {"reward": int(letter == "P"), "style": 0.5}}
        },
    )


def harbor_job(finished=True, trials=TRIALS):
    dump("job/config.json", {"n_attempts": 2})
    for trial in trials:
        harbor_trial(*trial)
    return dump(
        "job/result.json", {"n_total_trials": 4, "finished_at": "2026-01-01" if finished else None}
    ).parent


def tau_bench():
    trials = [
        {
            "task_id": int(t),
            "trial": a - 1,
            "reward": float(x == "P"),
            "traj": MESSAGES,
            "info": {"error": "crash"} if x == "E" else {},
        }
        for t, a, x in TRIALS
    ]
    return dump("tau.json", trials[::-1])


def tau2():
    messages = [
        MESSAGES[0],
        MESSAGES[1] | {"tool_calls": [{"id": "c", "name": "add", "arguments": {"a": 1}}]},
        {"role": "tool", "id": "c", "content": "3"},
    ]
    runs = [
        {
            "task_id": t,
            "trial": a - 1,
            "agent_cost": 0.25,
            "messages": messages,
            "reward_info": {"reward": float(x == "P")},
            "termination_reason": "infrastructure_error" if x == "E" else "user_stop",
        }
        for t, a, x in TRIALS
    ]
    return dump("tau2.json", {"info": {}, "tasks": [{"id": "2"}], "simulations": runs[::-1]})


def terminal_bench():
    for attempt in (1, 2):
        results = [
            {
                "task_id": t,
                "trial_name": f"{t}.1-of-1",
                "is_resolved": {"P": True, "F": False, "E": None}[x],
                "failure_mode": "agent_installation_failed",
            }
            for t, a, x in TRIALS
            if a == attempt
        ]
        dump(f"runs/deep/run{attempt}/results.json", {"results": results, "resolved_ids": []})
        dump(f"runs/deep/run{attempt}/2/2.1-of-1/results.json", results[0])
    return Path("runs")


def swe_bench():
    common = {"submitted_instances": 2, "submitted_ids": ["2", "10"], "incomplete_ids": ["never"]}
    dump(
        "swe/m.a.json",
        common | {"resolved_ids": ["2"], "unresolved_ids": ["10"], "infra_failure_ids": ["10"]},
    )
    dump("swe/m.b.json", common | {"resolved_ids": ["10"], "empty_patch_ids": ["2"]})
    dump(
        "swe/a/2/2.traj.json",
        {
            "messages": MESSAGES,
            "info": {"exit_status": "Submitted", "model_stats": {"instance_cost": 1.0}},
        },
    )
    return Path("swe")


def promptfoo(providers=("p",)):
    results = [
        {
            "testIdx": n,
            "provider": {"id": p},
            "testCase": {"vars": {"q": t}},
            "success": x == "P",
            "failureReason": "PFE".index(x),
            "error": None if x == "P" else "no",
            "cost": 0.25,
        }
        for n, (t, _, x) in enumerate(TRIALS)
        for p in providers
    ]
    return dump("promptfoo.json", {"evalId": "e", "results": {"results": results[::-1]}})


def junit():
    inside = {"P": "", "F": '<failure message="no"/>', "E": "<error/>"}
    cases = "\n".join(f'<testcase name="{t}[{a}-2]">{inside[x]}</testcase>' for t, a, x in TRIALS)
    return write(
        "junit.xml",
        f'<?xml version="1.0"?>\n<testsuites><testsuite tests="4">\n{cases}\n</testsuite></testsuites>',
    )


FORMATS = {
    "inspect": lambda: inspect_archive(
        "log.eval", [inspect_sample("2", 1, "E"), *(inspect_sample(*each) for each in TRIALS)]
    ),
    "inspect deflate": lambda: inspect_archive(
        "log.zip", (inspect_sample(*each) for each in TRIALS), method=zipfile.ZIP_DEFLATED
    ),
    "inspect json": lambda: dump(
        "log.txt", inspect_header() | {"samples": [inspect_sample(*each) for each in TRIALS]}
    ),
    "harbor": harbor_job,
    "tau-bench": tau_bench,
    "tau2": tau2,
    "terminal-bench": terminal_bench,
    "swe-bench": swe_bench,
    "promptfoo": promptfoo,
    "junit": junit,
    "table": lambda: write("t.csv", "task,attempt,passed\n2,1,true\n2,2,false\n10,1,\n10,2,true\n"),
}
