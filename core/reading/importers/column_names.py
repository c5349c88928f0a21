"""What a table's column may hold, as far as its name shows.

Every name here is spelled as `name_key` spells it. Where a table has several names of one list, the
first in the list is read.
"""

from __future__ import annotations

import re

from passgrid.core.base.text import name_key
from passgrid.core.input.settings.schema import ImportOptions

TASK_NAMES = ["task", "taskid", "taskname", "instanceid", "sampleid", "test", "testid", "testname"]
TASK_NAMES += ["case", "caseid", "questionid", "id", "name"]
ATTEMPT_NAMES = ["attempt", "epoch", "trial", "run", "repeat", "round", "iteration", "rep", "runid"]
ATTEMPT_NAMES += ["seed", "try", "retry"]
AGENT_NAMES = ["condition", "variant", "model", "agent", "modelname", "modelid", "modelnameorpath"]
AGENT_NAMES += ["agentname", "llm"]
OTHER_NAMES = {
    "suite": ["suite", "testsuite", "suitename", "classname", "dataset", "benchmark", "domain"],
    "started": ["startedat", "starttime", "started", "start", "timestamp", "createdat", "date"],
    "ended": ["endedat", "finishedat", "endtime", "ended", "end"],
    "duration": ["duration", "seconds", "durations"],
    "cost": ["cost", "costusd"],
    "reason": ["reason", "error", "message"],
    "input": ["input", "prompt", "question"],
    "expected": ["expected", "target"],
    "answer": ["answer", "output"],
}
_NAMES_WITH_A_ROLE = set(ATTEMPT_NAMES).union(AGENT_NAMES, *OTHER_NAMES.values())
TOTAL_LABELS = {"total", "totals", "grandtotal", "sum", "mean", "average", "overall", "passrate"}

VERDICT_NAMES = ["passed", "pass", "success", "outcome", "result", "verdict", "correct"]
VERDICT_NAMES += ["iscorrect", "resolved", "isresolved", "solved"]
SCORE_NAMES = ["reward", "score"]
STATUS_NAMES = ["status", "ok"]
OUTCOME_NAMES = [*VERDICT_NAMES, *SCORE_NAMES, *STATUS_NAMES]

# Other scores, such as `score_match`, may as well be a summary's. They only count against a status.
_SCORE_WORDS = {"score", "scores", "reward", "rewards", "accuracy", "acc", "em", "match", "f1"}
_SCORE_WORDS |= {"grade", "correct", "correctness", "passed", "resolved", "solved"}
_NOT_A_TRIALS_SCORE = {"max", "min", "mean", "avg", "total", "num", "count", "threshold"}
_NOT_A_TRIALS_SCORE |= {"confidence", "toxicity", "risk", "expected", "baseline"}

_RUN_WORD = "(run|attempt|trial|epoch|round|seed|repeat|rep|try|r)"
_VERDICT_WORD = "(result|outcome|passed|success|correct|score|reward|status)"
_ORDINAL = r"(first|second|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|\d+(st|nd|rd|th))"
_RUN_NAME = re.compile(
    rf"{_VERDICT_WORD}?({_RUN_WORD}\d+|{_ORDINAL}{_RUN_WORD}?){_VERDICT_WORD}?"
    r"|(result|outcome|passed)?\d+"
)
_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])|\d+|[^\W\d_]+")

# A column such as `prompt_version` or `solver` holds a setting of the agent.
_SETTING_NAME = re.compile(
    r"(model|agent|llm|provider|solver|scaffold|harness|engine|backend|system|prompt|filter|config"
    r"|strategy|checkpoint|arm|treatment|version|temperature|reasoning(?=effort)|effort)+"
    r"(name|id|label|template|variant)?"
)
# In a wide table, a column with such a name is an agent, or a summary of the others.
_AGENT_IN_A_NAME = re.compile(
    r"gpt|claude|sonnet|opus|haiku|gemini|gemma|llama|mistral|mixtral|qwen|deepseek|grok|kimi"
    r"|^(o|v|phi|glm)\d|^(model|agent|prompt|variant|version|baseline|candidate|before|after)"
)
_SUMMARY_WORDS = {"all", "any", "total", "sum", "mean", "avg", "average", "majority", "best"}
_SUMMARY_WORDS |= {"worst", "max", "min", "overall", "final", "rate", "count", "passes", "ever"}
_SUMMARY_WORDS |= {"always", "never", "flaky", "stable", "consistent", "summary", "accuracy"}


def chosen_names(options: ImportOptions) -> list[str]:
    """Return the outcome columns that the user may have meant: one, or several with commas."""
    chosen = options.outcome_column or options.scorer
    if not chosen:
        return []
    if "," not in chosen:
        return [chosen]
    return [chosen, *(name.strip() for name in chosen.split(",") if name.strip())]


def may_hold_verdicts(name: str) -> bool:
    key = name_key(name)
    return key in OUTCOME_NAMES or names_a_run(key)


def may_list_verdicts(name: str) -> bool:
    """Return whether the name is that of a column of verdicts, or a plural such as `scores`."""
    key = name_key(name)
    singulars = (key, key.removesuffix("s"), key.removesuffix("es"), key.removesuffix("list"))
    return any(map(may_hold_verdicts, singulars))


def names_a_run(key: str) -> bool:
    """Return whether the column is one numbered run of a wide table, such as `run 2`."""
    return _RUN_NAME.fullmatch(key) is not None


def names_an_agent(key: str) -> bool:
    """Return whether a column of verdicts is headed by what produced them, such as `gpt-4o`."""
    return _AGENT_IN_A_NAME.search(key) is not None


def names_a_setting(key: str) -> bool:
    return _SETTING_NAME.fullmatch(key) is not None


def has_a_role(key: str) -> bool:
    """Return whether the column is known to hold something other than tasks or verdicts."""
    return key in _NAMES_WITH_A_ROLE or names_a_setting(key)


def is_a_summary(name: str) -> bool:
    """Return whether the column sums up a wide table's runs, as `all_passed` and `pass@3` do."""
    return bool(_SUMMARY_WORDS & _words_in(name) or re.search(r"[@^]\s*(\d|k)", name))


def is_other_score(name: str) -> bool:
    """Return whether the column may be a trial's score under a name such as `score_match`."""
    words = _words_in(name)
    return not words.isdisjoint(_SCORE_WORDS) and words.isdisjoint(_NOT_A_TRIALS_SCORE)


def _words_in(name: str) -> set[str]:
    """Return the words of a column's name, however it joins them."""
    return {word.casefold() for word in _WORD.findall(name)}
