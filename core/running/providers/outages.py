"""Tell a provider's outage from a bug, in an exception that was raised or printed.

Libraries are known by the shape of their exceptions, so that none has to be imported. Words in a
message never decide: `KeyError("order 503")` is a bug.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from passgrid.core.base.errors import describe
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.running.context.crashes import Raised
from passgrid.core.running.providers.errors import ErrorKind, ProviderError

_STATUS_ATTRIBUTES = ("status_code", "status", "code", "http_status")
# These mean a missing or spent key, a timeout and a rate limit. Any other 4xx is the agent's fault.
_NOT_THE_AGENTS_STATUSES = (401, 402, 408, 429)
# A printed exception does not show what it inherits from, so the subclasses are listed too.
_CONNECTION_ERRORS = {
    # These are the standard library's. `ConnectionError` is also the name that requests uses.
    *("ConnectionError", "ConnectionAbortedError", "ConnectionRefusedError"),
    *("ConnectionResetError", "IncompleteRead", "RemoteDisconnected", "gaierror"),
    # These are httpx's and httpcore's.
    *("NetworkError", "ConnectError", "ReadError", "WriteError", "ProxyError"),
    *("RemoteProtocolError", "TimeoutException", "PoolTimeout", "WriteTimeout"),
    # These are requests' and urllib3's.
    *("ChunkedEncodingError", "ConnectTimeout", "ReadTimeout", "ReadTimeoutError"),
    # These are aiohttp's and botocore's.
    *("ClientConnectionError", "ClientConnectorError", "ServerDisconnectedError"),
    *("ServerTimeoutError", "EndpointConnectionError"),
    # The model providers' SDKs and litellm raise these.
    *("APIConnectionError", "APITimeoutError", "APIConnectionTimeoutError"),
}
_SDK_OUTAGE_TYPES = ("overloaded_error", "api_error", "server_error", "rate_limit_error")
_MODEL_SDKS = {"openai", "anthropic", "litellm", "google", "groq", "mistralai", "cohere", "ollama"}
_MODEL_SDKS |= {"botocore", "pydantic_ai"}

# These classes print an HTTP status at the start of their message.
_PRINTS_A_STATUS = lazy_regex(
    "HTTP|Http|Status|API|Api|Response|Server|Client|RateLimit|Authentication|Overloaded"
    "|Unavailable|Exhausted"
)
_PRINTED_STATUS = lazy_regex(r"\D{0,40}?\b([45]\d\d)\b")
# litellm and botocore print none, and have a class for each.
_STATUS_OF_CLASS = {
    "AuthenticationError": 401,
    "Timeout": 408,
    "RateLimitError": 429,
    "ThrottlingException": 429,
    "InternalServerError": 500,
    "InternalServerException": 500,
    "BadGatewayError": 502,
    "ServiceUnavailableError": 503,
    "ServiceUnavailableException": 503,
}
_NODES_CONNECTION_ERROR = lazy_regex(r"\w+ E(CONNREFUSED|CONNRESET|NOTFOUND|AI_AGAIN|TIMEDOUT)\b")
_PRINTED_TYPE = lazy_regex(r"""['"]type['"]: ?['"](\w+_error)""")


class _Shape(NamedTuple):
    """An exception has the same shape, whether it was raised here or printed by a command."""

    text: str
    library: str
    classes: frozenset[str]
    status: int | None
    stream_error: object  # An error of this type came in a stream that began as a success.


def outage_behind(error: BaseException, of_models_only: bool = False) -> ProviderError | None:
    """Return the outage that raised the error, or that was being handled when it was raised.

    A grader may call a server that the agent was to build, so its outages are `of_models_only`.
    """
    return _first_outage(map(_shape_of_exception, causes_of(error)), of_models_only)


def outage_among(raised: Sequence[Raised], of_models_only: bool = False) -> ProviderError | None:
    """Return the outage among the exceptions that a command printed, earliest first."""
    return _first_outage(map(_shape_of_printed, reversed(raised)), of_models_only)


def causes_of(error: BaseException) -> Iterator[BaseException]:
    """Yield the error itself, those that it groups, and those that led to it."""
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


def _first_outage(last_first: Iterable[_Shape], of_models_only: bool) -> ProviderError | None:
    shapes = list(last_first)
    for shape in shapes:
        kind = _kind_of(shape)
        if kind is None:
            continue
        if of_models_only and kind is not ErrorKind.RATE_LIMIT and shape.library not in _MODEL_SDKS:
            continue
        who = "" if of_models_only else "the agent "
        message = f"{who}met an outage, {shape.text}"
        if shape is not shapes[0]:
            message += f"; it then raised {shapes[0].text}"
        return ProviderError(kind, message)
    return None


def _kind_of(shape: _Shape) -> ErrorKind | None:
    if shape.status == 429:
        return ErrorKind.RATE_LIMIT
    if shape.status is not None:
        is_outage = shape.status >= 500 or shape.status in _NOT_THE_AGENTS_STATUSES
        return ErrorKind.OUTAGE if is_outage else None
    if "BrokenPipeError" in shape.classes:
        return None  # A broken pipe more often leads to a child process than to a server.
    if not shape.classes.isdisjoint(_CONNECTION_ERRORS) or shape.stream_error in _SDK_OUTAGE_TYPES:
        return ErrorKind.OUTAGE
    return None


def _shape_of_exception(error: BaseException) -> _Shape:
    classes = frozenset(cls.__name__ for cls in type(error).__mro__)
    stream_error = _error_type_in(_attribute(error, "body")) if "APIError" in classes else None
    library = type(error).__module__.partition(".")[0]
    return _Shape(describe(error), library, classes, _status_of(error), stream_error)


def _shape_of_printed(raised: Raised) -> _Shape:
    name = raised.name.rpartition(".")[2]
    # rich prints no module, but litellm starts its messages with its own name.
    library = "litellm" if raised.message.startswith("litellm.") else raised.name.partition(".")[0]
    status = _STATUS_OF_CLASS.get(name) if library in _MODEL_SDKS else None
    if _PRINTS_A_STATUS.search(name) and (printed := _PRINTED_STATUS.match(raised.message)):
        status = int(printed[1])
    classes = {name}
    if _NODES_CONNECTION_ERROR.match(raised.message):
        classes.add("ConnectionError")
    printed_type = _PRINTED_TYPE.search(raised.message) if name.startswith("API") else None
    text = f"{name}: {raised.message}" if raised.message else name
    return _Shape(text, library, frozenset(classes), status, printed_type and printed_type[1])


def _status_of(error: BaseException) -> int | None:
    """Return the HTTP error status that the exception, or its response, carries."""
    if isinstance(error, SystemExit):
        return None  # Its `code` is an exit status.
    response = _attribute(error, "response")
    candidates = [_attribute(error, name) for name in _STATUS_ATTRIBUTES]
    candidates += [_attribute(response, name) for name in _STATUS_ATTRIBUTES]
    if isinstance(response, dict):  # botocore's response is a dict.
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
