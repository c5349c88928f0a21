"""What a provider's error means for the trial and for the campaign."""

from __future__ import annotations

import enum
import re
import time
from collections.abc import Mapping
from typing import Any

from passgrid.core.base.errors import NoVerdict
from passgrid.core.base.text import one_line
from passgrid.core.base.units import duration
from passgrid.core.running.trial.verdict import Verdict, failed, no_verdict
from passgrid.core.vocabulary.events import Outcome
from passgrid.core.vocabulary.steps import amount, json_or_text

LONGEST_WAIT_SECONDS = 300.0
_OUT_OF_MONEY = re.compile(
    r"insufficient_quota|billing_(not_active|error)|credit_balance_exhausted"
    r"|_(spend|usage)_limit_(exceeded|reached)"
)
_OUT_OF_MONEY_WORDS = re.compile(r"credit balance is too low|per[ -]?day|daily (quota|limit)", re.I)
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|prompt is too long|maximum context length"
    r"|exceeds? the (available )?context|context (window|length|size) (has been |is )?exceeded",
    re.IGNORECASE,
)
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


class Kind(enum.Enum):
    RATE_LIMIT = "rate limit"
    OUTAGE = "outage"
    HOPELESS = "hopeless"  # A wrong key or an empty quota.
    NOT_THERE = "not there"  # A wrong address or model.
    OVERFLOW = "context overflow"
    REJECTED = "rejected"


# After these, no trial can succeed.
_WHAT_TO_CHECK = {
    Kind.HOPELESS: "the key and the quota",
    Kind.NOT_THERE: "the address and the model",
}


class ProviderError(NoVerdict):
    """A request that got no usable reply."""

    def __init__(
        self, kind: Kind, message: str, *, wait: float | None = None, unprocessed: bool = False
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.wait = wait  # The seconds that the provider asked for.
        self.unprocessed = unprocessed  # The other end certainly did not act on the request.
        self.unreadable = False  # We could not read the reply; the provider reported no error.
        self.worth_retrying = kind in (Kind.RATE_LIMIT, Kind.OUTAGE)

    @property
    def verdict(self) -> Verdict:
        """What becomes of a trial that ends with this."""
        if self.kind is Kind.OVERFLOW:
            return failed("context overflow", str(self))
        if self.kind in _WHAT_TO_CHECK:
            cause = str(self).rstrip(".")
            halt = f"No trial can succeed: {cause}. Check {_WHAT_TO_CHECK[self.kind]}, then resume."
            return Verdict(Outcome.UNFINISHED, "provider", str(self), halt=halt)
        # A retry of the slot would come before the time that the provider asked for.
        return no_verdict("provider", str(self), retryable=self.worth_retrying and not self.wait)


def from_reply(status: int, headers: Mapping[str, str], body: bytes) -> ProviderError:
    text = body[:20_000].decode(errors="replace")
    parsed = json_or_text(text)
    if not isinstance(parsed, dict):
        parsed = {"message": text}
    error = from_error(parsed, status, _asked_wait(headers))
    advice = headers.get("x-should-retry")
    if advice in ("true", "false"):
        error.worth_retrying = advice == "true" and error.kind is not Kind.HOPELESS
    return error


def from_error(
    body: Mapping[str, Any], status: int | None = None, wait: float | None = None
) -> ProviderError:
    """With no status, the error came inside a stream or a reply that had begun as a success."""
    error = body.get("error", body)
    if not isinstance(error, Mapping):
        error = {"message": error}
    words = one_line(str(error.get("message") or error.get("detail") or ""), 300)
    codes = f"{error.get('type')} {error.get('code')} {error.get('details')}"
    message = f"HTTP {status}" if status else "the reply broke off"
    if words:
        message += f": {words}"
    if status is None:
        status = _usual_status(error)

    # A daily limit that clears in seconds is only a rate limit.
    clears_soon = wait is not None and wait <= 60
    out_of_money = status < 500 and _OUT_OF_MONEY_WORDS.search(words) and not clears_soon
    if status in (401, 402, 403) or _OUT_OF_MONEY.search(codes) or out_of_money:
        return ProviderError(Kind.HOPELESS, message)
    if status == 413 or (status != 429 and _OVERFLOW.search(f"{codes} {words}")):
        return ProviderError(Kind.OVERFLOW, message)
    if wait and wait > LONGEST_WAIT_SECONDS:
        return ProviderError(Kind.HOPELESS, f"{message} (it asks for a wait of {duration(wait)})")
    if status == 429:
        return ProviderError(Kind.RATE_LIMIT, message, wait=wait, unprocessed=True)
    if status in (408, 409) or status >= 500:
        return ProviderError(Kind.OUTAGE, message, wait=wait, unprocessed=status in (408, 503, 529))
    if status in (404, 405) or status < 400:
        return ProviderError(Kind.NOT_THERE, message)
    return ProviderError(Kind.REJECTED, message)


def from_transport(error: Exception, host: str) -> ProviderError:
    """From one of httpx's errors. They are known by name, so that this module need not load it."""
    name = type(error).__name__
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return ProviderError(
            Kind.NOT_THERE, f"the certificate of {host} is not trusted (see SSL_CERT_FILE)"
        )
    if name in ("ConnectError", "ConnectTimeout", "ProxyError"):
        return ProviderError(Kind.OUTAGE, f"cannot connect to {host}", unprocessed=True)
    if name == "DecodingError":
        return malformed("its compression is broken")
    if name.endswith("Timeout"):
        return ProviderError(Kind.OUTAGE, f"{host} went silent")
    return ProviderError(Kind.OUTAGE, f"{host} dropped the connection")


def malformed(why: str, worth_retrying: bool = True) -> ProviderError:
    error = ProviderError(Kind.OUTAGE, f"the reply cannot be read: {why}")
    error.unreadable = True
    error.worth_retrying = worth_retrying
    return error


def _usual_status(error: Mapping[str, Any]) -> int:
    """The status with which an error of this type comes when it has one."""
    for key in ("code", "type"):
        name = str(error.get(key))
        if name in _STATUS_OF_TYPE:
            return _STATUS_OF_TYPE[name]
    return 500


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
