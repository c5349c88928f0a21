"""What an error's body says. Every provider has a shape and words of its own."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from passgrid.core.base.text import one_line
from passgrid.core.input.chat.messages import as_object, objects_in
from passgrid.core.vocabulary.steps import json_or_text
from passgrid.core.vocabulary.values import as_text

_MOST_CHARACTERS = 2000


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


WRONG_KEY = _any_of(
    "api_key_invalid|invalid_api_key",
    "api key (not valid|expired)|(incorrect|invalid|pass a valid) api key",
)
NO_MONEY = _any_of(
    "insufficient_quota|billing_(not_active|error)|credit_balance_exhausted",
    "_(spend|usage)_limit_(exceeded|reached)",
)
NO_MONEY_TODAY = _any_of("credit balance is too low|per[ -]?day|daily (quota|limit)")
OVERFLOW = _any_of(
    "context_length_exceeded|exceed_context_size|(prompt|input) is too long",
    "maximum (context|prompt|input) (length|limit)",
    "exceeds? (the )?(available |model's )?context",
    "context (window|length|size) (has been |is )?exceeded",
    "longer than the model's context",
    "exceeds the maximum number of tokens",
    "input tokens exceed the configured limit",
    "`inputs` tokens \\+ `max_new_tokens` must be",
    "current length is \\d+ while limit is",
)
# These are about one request's content. A ban on the account is worded otherwise.
MODERATION = _any_of(
    "content[_ ](filter|policy|management policy)|policy_violation|(bio|cyber)_policy",
    "(input|prompt|content) (was|has been) flagged|content violates|moderation_blocked",
    "data_?inspection_?failed|content exists risk|prohibited_content",
)
BAD_TOOL_CALL = _any_of("tool_use_failed|json_validate_failed|output_parse_failed")
NOT_TAKEN = _any_of(
    "unknown|unrecogni[sz]ed|unexpected|unsupported|unavailable|deprecated",
    "(not|n't) (currently |yet )?(support|permit|allow|accept)",
    "only (be|\\d|the default)|cannot both",
)
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


class Complaint(NamedTuple):
    words: str = ""  # For people.
    codes: str = ""  # For programs.
    parameter: str = ""
    usual_status: int = 500  # With which such an error comes when it has a status.

    @classmethod
    def of(cls, body: Any) -> Complaint:
        error = _error_in(body)
        words = _words_of(error)
        codes = _codes_of(error)
        # OpenRouter says only "Provider returned error", and encloses what that provider said.
        if enclosed := as_text(as_object(error.get("metadata")).get("raw")):
            inner = _error_in(json_or_text(enclosed))
            words += f": {_words_of(inner)}"
            codes += f" {_codes_of(inner)}"
        parameter = as_text(error.get("param"))
        return cls(one_line(words, _MOST_CHARACTERS), codes, parameter, _usual_status(error))

    def says(self, pattern: re.Pattern[str]) -> bool:
        return pattern.search(f"{self.codes} {self.words}") is not None

    def names(self, field: str) -> bool:
        text = f"{self.parameter} {self.words}"
        return re.search(rf"\b{re.escape(field)}\b", text, re.IGNORECASE) is not None


def _error_in(body: Any) -> dict[str, Any]:
    if objects_in(body):  # Gemini's compatible endpoint puts it in a list.
        body = objects_in(body)[0]
    if not isinstance(body, dict):
        return {"message": body}
    error = body.get("error")
    if isinstance(error, dict):
        return error
    if isinstance(error, str) and not body.get("message"):
        return body | {"message": error}
    return body


def _words_of(error: dict[str, Any]) -> str:
    message = error.get("message") or error.get("detail") or ""
    if isinstance(message, dict):
        message = message.get("detail", message)
    # Pydantic's list of problems. Each also repeats its input, whose words must decide nothing.
    problems = [problem for problem in objects_in(message) if "msg" in problem]
    if problems:
        return "; ".join(f"{_place_of(problem)}: {problem['msg']}" for problem in problems)
    return as_text(message)


def _place_of(problem: dict[str, Any]) -> str:
    place = problem.get("loc")
    return ".".join(map(as_text, place)) if isinstance(place, list) else as_text(place)


def _codes_of(error: dict[str, Any]) -> str:
    return " ".join(as_text(error.get(key)) for key in ("type", "code", "details"))


def _usual_status(error: dict[str, Any]) -> int:
    code = error.get("code")
    if isinstance(code, int) and 400 <= code < 600:
        return code
    for key in ("code", "type"):
        name = as_text(error.get(key))
        if name in _STATUS_OF_TYPE:
            return _STATUS_OF_TYPE[name]
    return 500
