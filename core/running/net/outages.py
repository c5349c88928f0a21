"""Telling a provider's outage from a bug, in an exception that a Python agent raised.

Libraries are known by the shape of their exceptions, so that none has to be imported. The text of
a message never decides: `KeyError("order 503")` is a bug.
"""

from __future__ import annotations

from collections.abc import Iterator

from passgrid.core.base.errors import describe
from passgrid.core.running.net.provider_errors import Kind, ProviderError

_STATUS_ATTRIBUTES = ("status_code", "status", "code", "http_status")
# A missing or spent key, a timeout and a rate limit. Any other 4xx is the agent's own bad request.
_NOT_THE_AGENTS_STATUSES = (401, 402, 408, 429)
_CONNECTION_ERRORS = {
    # The standard library's. `ConnectionError` is also the name that requests uses.
    "ConnectionError",
    "IncompleteRead",
    "gaierror",
    # httpx's and httpcore's
    "NetworkError",
    "ProxyError",
    "RemoteProtocolError",
    "TimeoutException",
    # requests' and urllib3's
    "ChunkedEncodingError",
    "ConnectTimeout",
    "ReadTimeout",
    "ReadTimeoutError",
    # aiohttp's and botocore's
    "ClientConnectionError",
    "EndpointConnectionError",
    # The model providers' SDKs and litellm
    "APIConnectionError",
}
_SDK_OUTAGE_TYPES = ("overloaded_error", "api_error", "server_error", "rate_limit_error")


def outage_behind(error: BaseException) -> ProviderError | None:
    """The outage that raised the error, or that was being handled when it was raised."""
    for cause in causes_of(error):
        kind = _kind_of(cause)
        if not kind:
            continue
        message = f"the agent met an outage, {describe(cause)}"
        if cause is not error:
            message += f"; it then raised {describe(error)}"
        return ProviderError(kind, message)
    return None


def causes_of(error: BaseException) -> Iterator[BaseException]:
    """The error itself, those that it groups, and those that led to it."""
    waiting = [error]
    seen = set()
    while waiting:
        error = waiting.pop(0)
        if id(error) in seen:
            continue
        seen.add(id(error))
        yield error
        if isinstance(error, BaseExceptionGroup):
            waiting += error.exceptions
        earlier = error.__cause__ or error.__context__
        if earlier:
            waiting.append(earlier)


def _kind_of(error: BaseException) -> Kind | None:
    status = _status_of(error)
    if status == 429:
        return Kind.RATE_LIMIT
    if status is not None and (status >= 500 or status in _NOT_THE_AGENTS_STATUSES):
        return Kind.OUTAGE
    if status is not None:
        return None
    if isinstance(error, BrokenPipeError):
        return None  # More often a child process than a server.
    names = {cls.__name__ for cls in type(error).__mro__}
    if not names.isdisjoint(_CONNECTION_ERRORS):
        return Kind.OUTAGE
    if "APIError" in names and _error_type_in(_attribute(error, "body")) in _SDK_OUTAGE_TYPES:
        return Kind.OUTAGE  # It came in a stream that had begun as a success.
    return None


def _status_of(error: BaseException) -> int | None:
    """The HTTP error status that the exception, or its response, carries."""
    if isinstance(error, SystemExit):
        return None  # Its `code` is an exit status.
    response = _attribute(error, "response")
    candidates = [_attribute(error, name) for name in _STATUS_ATTRIBUTES]
    candidates += [_attribute(response, name) for name in _STATUS_ATTRIBUTES]
    if isinstance(response, dict):  # As botocore has it.
        metadata = response.get("ResponseMetadata")
        if isinstance(metadata, dict):
            candidates.append(metadata.get("HTTPStatusCode"))
    for status in candidates:
        if isinstance(status, int) and 400 <= status < 600:
            return int(status)
    return None


def _error_type_in(body: object) -> object:
    if isinstance(body, dict) and isinstance(body.get("error"), dict):
        body = body["error"]
    return body.get("type") if isinstance(body, dict) else None


def _attribute(holder: object, name: str) -> object:
    try:
        return getattr(holder, name, None)
    except Exception:  # A property of someone else's class may raise anything.
        return None
