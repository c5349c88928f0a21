"""What a provider's error means for the trial and for the campaign."""

from __future__ import annotations

import email.utils
import enum
import json
import re
import time
from collections.abc import Mapping
from typing import Any

from passgrid.core.base.errors import NoVerdict
from passgrid.core.base.text import one_line
from passgrid.core.base.units import duration
from passgrid.core.running.trial.log import Verdict, failed, no_verdict
from passgrid.core.vocabulary.events import Outcome
from passgrid.core.vocabulary.steps import amount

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


class ProviderError(NoVerdict):
    """A request that got no usable reply."""

    def __init__(
        self, kind: Kind, message: str, *, wait: float | None = None, unprocessed: bool = False
    ) -> None:
        super().__init__(message)
        self.kind, self.wait = kind, wait
        self.unprocessed = unprocessed  # The other end certainly did not act on the request.
        self.unreadable = False  # Our reading of the reply, not the provider's word.
        self.worth_retrying = kind in (Kind.RATE_LIMIT, Kind.OUTAGE)

    @property
    def verdict(self) -> Verdict:
        if self.kind is Kind.OVERFLOW:
            return failed("context overflow", str(self))
        if self.kind in (Kind.HOPELESS, Kind.NOT_THERE):
            what = (
                "the key and the quota"
                if self.kind is Kind.HOPELESS
                else "the address and the model"
            )
            halt = f"No trial can succeed: {str(self).rstrip('.')}. Check {what}, then resume."
            return Verdict(Outcome.UNFINISHED, "provider", str(self), halt=halt)
        # A retry of the slot would come before the time that the provider asked for.
        return no_verdict("provider", str(self), retryable=self.worth_retrying and not self.wait)


def from_reply(status: int, headers: Mapping[str, str], body: bytes) -> ProviderError:
    text = body[:20_000].decode(errors="replace")
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        parsed = None
    found = from_error(
        parsed if isinstance(parsed, dict) else {"message": text}, status, _wait(headers)
    )
    if (advice := headers.get("x-should-retry")) in ("true", "false"):
        found.worth_retrying = advice == "true" and found.kind is not Kind.HOPELESS
    return found


def from_error(
    body: Mapping[str, Any], status: int | None = None, wait: float | None = None
) -> ProviderError:
    """With no status, the error came inside a stream or a reply that had begun as a success."""
    inner = body.get("error", body)
    error: Mapping[str, Any] = inner if isinstance(inner, Mapping) else {"message": inner}
    said = one_line(str(error.get("message") or error.get("detail") or ""), 300)
    codes = f"{error.get('type')} {error.get('code')} {error.get('details')}"
    message = ": ".join(filter(None, [f"HTTP {status}" if status else "the reply broke off", said]))
    if status is None:
        names = (str(error.get("code")), str(error.get("type")))
        status = next((_STATUS_OF_TYPE[name] for name in names if name in _STATUS_OF_TYPE), 500)
    # A daily limit that clears in seconds is only a rate limit.
    out_of_money = status < 500 and _OUT_OF_MONEY_WORDS.search(said) and (wait is None or wait > 60)
    if status in (401, 402, 403) or _OUT_OF_MONEY.search(codes) or out_of_money:
        return ProviderError(Kind.HOPELESS, message)
    if status == 413 or (status != 429 and _OVERFLOW.search(f"{codes} {said}")):
        return ProviderError(Kind.OVERFLOW, message)
    if wait and wait > LONGEST_WAIT_SECONDS:
        return ProviderError(Kind.HOPELESS, f"{message} (it asks for a wait of {duration(wait)})")
    if status == 429:
        return ProviderError(Kind.RATE_LIMIT, message, wait=wait, unprocessed=True)
    if status in (408, 409) or status >= 500:
        return ProviderError(Kind.OUTAGE, message, wait=wait, unprocessed=status in (408, 503, 529))
    return ProviderError(
        Kind.NOT_THERE if status in (404, 405) or status < 400 else Kind.REJECTED, message
    )


def from_transport(error: Exception, host: str) -> ProviderError:
    name = type(error).__name__
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return ProviderError(
            Kind.NOT_THERE, f"the certificate of {host} is not trusted (see SSL_CERT_FILE)"
        )
    if name in ("ConnectError", "ConnectTimeout", "ProxyError"):
        return ProviderError(Kind.OUTAGE, f"cannot connect to {host}", unprocessed=True)
    if name == "DecodingError":
        return malformed("its compression is broken")
    what = "went silent" if name.endswith("Timeout") else "dropped the connection"
    return ProviderError(Kind.OUTAGE, f"{host} {what}")


def malformed(why: str) -> ProviderError:
    met = ProviderError(Kind.OUTAGE, f"the reply cannot be read: {why}")
    met.unreadable = True
    return met


def _wait(headers: Mapping[str, str]) -> float | None:
    if (milliseconds := amount(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    written = headers.get("retry-after", "")
    if (seconds := amount(written)) is not None:
        return seconds
    try:
        return max(email.utils.parsedate_to_datetime(written).timestamp() - time.time(), 0.0)
    except (ValueError, OverflowError):
        return None
