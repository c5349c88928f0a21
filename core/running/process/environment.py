"""Changing this process's environment for a while."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from passgrid.core.base.errors import PassgridError


@dataclass(eq=False)
class _Claim:
    variables: Mapping[str, str]
    exclusive: bool


# Runs on several threads can overlap, and they share the one environment.
_lock = threading.Lock()
_claims: list[_Claim] = []
_original_values: dict[str, str | None] = {}


@contextlib.contextmanager
def variables_set(variables: Mapping[str, str], exclusive: bool = False) -> Iterator[None]:
    """Set the variables, and afterwards put back what they were.

    If they are `exclusive`, it is an error for them to get other values meanwhile.
    """
    claim = _Claim(variables, exclusive)
    with _lock:
        _refuse_conflicts(claim)
        for name in variables:
            _original_values.setdefault(name, os.environ.get(name))
        _claims.append(claim)
    try:
        os.environ.update(variables)
        yield
    finally:
        with _lock:
            _claims.remove(claim)
            for name in variables:
                _restore(name)


def _refuse_conflicts(claim: _Claim) -> None:
    for other in _claims:
        if not (claim.exclusive or other.exclusive):
            continue
        for name, value in claim.variables.items():
            if other.variables.get(name, value) != value:
                raise PassgridError(
                    f"another run in this process has given {name} a different value",
                    "Run them one after the other, pass isolate=True, or read trial.env.",
                )


def _restore(name: str) -> None:
    for claim in reversed(_claims):
        if name in claim.variables:
            os.environ[name] = claim.variables[name]
            return
    value = _original_values.pop(name)
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
