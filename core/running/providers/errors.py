"""Tell what kind of trouble a provider's error is. `running/verdicts.py` says what follows."""

from __future__ import annotations

import enum
import re
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from passgrid.core.base.errors import NoVerdict
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import one_line
from passgrid.core.base.units import duration
from passgrid.core.input.chat.messages import Reply, as_object, objects_in
from passgrid.core.records.steps import amount, json_or_text
from passgrid.core.records.values import as_text

LONGEST_WAIT_SECONDS = 300.0
_MOST_ERROR_BYTES = 2**20  # An error may repeat the request, or what the model wrote.
_MOST_CHARACTERS = 2000


def _any_of(*patterns: str) -> re.Pattern[str]:
    return lazy_regex("|".join(patterns), re.IGNORECASE)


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


class ErrorBody(NamedTuple):
    """Every provider's error body has its own shape, which is read into these parts."""

    words: str = ""  # These are meant for people.
    codes: str = ""  # These are meant for programs.
    parameter: str = ""
    usual_status: int = 500  # Such an error comes with this status, when it has one.

    @classmethod
    def of(cls, body: Any) -> ErrorBody:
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
    # Pydantic lists its problems. Each also repeats its input, whose words must decide nothing.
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


class ErrorKind(enum.Enum):
    RATE_LIMIT = "rate limit"
    OUTAGE = "outage"
    HOPELESS = "hopeless"  # The key is wrong, or the quota is used up.
    NOT_THERE = "not there"  # The address or the model is wrong.
    UNSUPPORTED = "unsupported"  # A field that the user asked for is refused.
    REJECTED = "rejected"
    # Each of these is also the name of a failure mode.
    OVERFLOW = "context overflow"
    CUT_OFF = "cut off"
    REFUSED = "refused"
    INVALID_CALL = "invalid tool call"


# After these, no trial can succeed.
_WHAT_TO_CHECK = {
    ErrorKind.HOPELESS: "the key and the quota",
    ErrorKind.NOT_THERE: "the address and the model",
}


class ProviderError(NoVerdict):
    """A request got no reply, or one that fell short."""

    def __init__(
        self, kind: ErrorKind, message: str, *, wait: float | None = None, unprocessed: bool = False
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.wait = wait  # The provider asked for a wait of this many seconds.
        self.unprocessed = unprocessed  # The other end certainly did not act on the request.
        self.status: int | None = None  # This is the HTTP status, if there was a reply.
        self.is_from_the_agent = False  # The other end is the agent's own endpoint.
        self.unreadable = False  # We could not read the reply; the provider reported no error.
        self.ended_early = False  # The reply stops short of its end, with no error either.
        self.worth_retrying = kind in (ErrorKind.RATE_LIMIT, ErrorKind.OUTAGE)
        self.error_body = ErrorBody()
        self.partial_reply: Reply | None = None  # This came before the error.
        self.to_check = _WHAT_TO_CHECK.get(kind, "")  # This is set if no trial can succeed.


def from_reply(status: int, headers: Mapping[str, str], body: bytes) -> ProviderError:
    parsed = json_or_text(body[:_MOST_ERROR_BYTES].decode(errors="replace"))
    error = from_error(parsed, status, _asked_wait(headers))
    advice = headers.get("x-should-retry")
    if advice in ("true", "false"):
        error.worth_retrying = advice == "true" and error.kind is not ErrorKind.HOPELESS
    return error


def from_error(body: Any, status: int | None = None, wait: float | None = None) -> ProviderError:
    """Classify an error's body. With no status, it came in a reply that began as a success."""
    error_body = ErrorBody.of(body)
    message = f"HTTP {status}" if status else "the reply broke off"
    if error_body.words:
        message += f": {one_line(error_body.words, 300)}"
    error = _error_for(error_body, status or error_body.usual_status, message, wait)
    error.error_body = error_body
    error.status = status
    return error


def _error_for(
    error_body: ErrorBody, status: int, message: str, wait: float | None
) -> ProviderError:
    if status not in (401, 402, 429) and error_body.says(MODERATION):
        return ProviderError(ErrorKind.REFUSED, message)
    if error_body.says(BAD_TOOL_CALL):
        return ProviderError(ErrorKind.INVALID_CALL, message)
    if _is_hopeless(error_body, status, wait):
        return ProviderError(ErrorKind.HOPELESS, message)
    if status == 413 or (status != 429 and error_body.says(OVERFLOW)):
        return ProviderError(ErrorKind.OVERFLOW, message)
    if wait and wait > LONGEST_WAIT_SECONDS:
        return ProviderError(
            ErrorKind.HOPELESS, f"{message} (it asks for a wait of {duration(wait)})"
        )
    if status == 429:
        return ProviderError(ErrorKind.RATE_LIMIT, message, wait=wait, unprocessed=True)
    if status in (408, 409) or status >= 500:
        return ProviderError(
            ErrorKind.OUTAGE, message, wait=wait, unprocessed=status in (408, 503, 529)
        )
    if status in (404, 405) or status < 400:
        return ProviderError(ErrorKind.NOT_THERE, message)
    return ProviderError(ErrorKind.REJECTED, message)


def _is_hopeless(error_body: ErrorBody, status: int, wait: float | None) -> bool:
    if status in (401, 402, 403) or NO_MONEY.search(error_body.codes):
        return True
    if status == 400 and error_body.says(WRONG_KEY):  # Google and xAI answer like this.
        return True
    # A daily limit that clears in seconds is only a rate limit.
    clears_soon = wait is not None and wait <= 60
    is_used_up = NO_MONEY_TODAY.search(error_body.words) is not None
    return status < 500 and is_used_up and not clears_soon


def unsupported(refusal: ProviderError, field: str, flag: str) -> ProviderError:
    """Return the error for a refused field that the user asked for, by the option `flag`."""
    error = ProviderError(ErrorKind.UNSUPPORTED, f"the provider refuses {field} ({refusal})")
    error.to_check = flag
    return error


def from_transport(error: Exception, host: str) -> ProviderError:
    """Classify one of httpx's errors by its name, so that this module need not load httpx."""
    name = type(error).__name__
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return ProviderError(
            ErrorKind.NOT_THERE, f"the certificate of {host} is not trusted (see SSL_CERT_FILE)"
        )
    if name in ("ConnectError", "ConnectTimeout", "ProxyError"):
        return ProviderError(ErrorKind.OUTAGE, f"cannot connect to {host}", unprocessed=True)
    if name == "DecodingError":
        return malformed("its compression is broken")
    if name.endswith("Timeout"):
        return ProviderError(ErrorKind.OUTAGE, f"{host} went silent")
    return ProviderError(ErrorKind.OUTAGE, f"{host} dropped the connection")


def malformed(why: str, worth_retrying: bool = True) -> ProviderError:
    error = ProviderError(ErrorKind.OUTAGE, f"the reply cannot be read: {why}")
    error.unreadable = True
    error.worth_retrying = worth_retrying
    return error


def ended_early() -> ProviderError:
    error = ProviderError(ErrorKind.OUTAGE, "the reply ended early")
    error.ended_early = True
    return error


def _asked_wait(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    milliseconds = amount(headers.get("retry-after-ms"))
    if milliseconds is not None:
        return milliseconds / 1000
    retry_after = headers.get("retry-after", "")
    seconds = amount(retry_after)
    if seconds is not None:
        return seconds
    try:
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0.0)
    except (ValueError, OverflowError):
        return None
