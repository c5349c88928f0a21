"""Each attempt starts from the test as it was collected, with nothing left by earlier ones."""

from __future__ import annotations

import contextlib
import copy
import io
import pickle
from types import FunctionType, MethodType, ModuleType
from typing import Any

import pytest


class CollectedTest:
    """A collected test restores its item. Attempts share one, as plug-ins find it by identity."""

    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        self._attributes = _with_new_containers(vars(item))
        self._doctest_names = dict(item.dtest.globs) if isinstance(item, pytest.DoctestItem) else {}
        self._parameters: dict[str, _Parameter] = {}
        if callspec := getattr(item, "callspec", None):
            for name, value in callspec.params.items():
                if callspec._arg2scope[name].value == "function":  # A wider scope shares its value.
                    self._parameters[name] = _Parameter(value)

    def restore(self) -> None:
        item: Any = self._item
        set_attributes(item, _with_new_containers(self._attributes))
        for name, parameter in self._parameters.items():
            item.callspec.params[name] = parameter.as_collected()
        if isinstance(item, pytest.DoctestItem):
            item.dtest.globs.update(self._doctest_names)  # A doctest empties them once it has run.
        if isinstance(item, pytest.Function):
            _give_a_new_instance(item)
        if hasattr(item, "_initrequest"):
            item._initrequest()  # The request remembers its fixtures.


def set_attributes(item: pytest.Item, attributes: dict[str, Any]) -> None:
    vars(item).clear()
    vars(item).update(attributes)


def _with_new_containers(attributes: dict[str, Any]) -> dict[str, Any]:
    """Copy the containers in which markers, properties, output and plug-ins' notes pile up."""
    copies = dict(attributes)
    for name, value in attributes.items():
        if isinstance(value, list | dict | set):
            copies[name] = copy.copy(value)
    stash = pytest.Stash()
    stash._storage.update(attributes["stash"]._storage)
    return copies | {"stash": stash, "_store": stash}


def _give_a_new_instance(item: pytest.Function) -> None:
    method = item.obj
    if not isinstance(method, MethodType) or method.__self__ is not item.instance:
        return
    item._instance = item._getinstance()  # type: ignore[no-untyped-call]
    item.obj = MethodType(method.__func__, item._instance)
    # Hypothesis refuses a second instance. It lifts that check for parametrized tests in this way.
    if settings := getattr(method, "_hypothesis_internal_use_settings", None):
        import hypothesis

        check = hypothesis.HealthCheck.differing_executors
        if check not in settings.suppress_health_check:
            vars(method.__func__)["_hypothesis_internal_use_settings"] = hypothesis.settings(
                settings, suppress_health_check=[*settings.suppress_health_check, check]
            )


class _Parameter:
    """A parameter is copied only after an attempt has changed it, so that `is` holds otherwise.

    A value that cannot be pickled, such as a client with open connections, is shared.
    """

    def __init__(self, value: object) -> None:
        self._value = value
        self._uncopied: dict[int, object] = {}
        self._collected = self._pickled()

    def as_collected(self) -> object:
        if self._collected is not None and self._pickled() != self._collected:
            unpickler = _Unpickler(self._collected, self._uncopied)
            with contextlib.suppress(Exception):  # Loading runs the code of the value's class.
                self._value = unpickler.load()
        return self._value

    def _pickled(self) -> bytes | None:
        file = io.BytesIO()
        try:
            _Pickler(file, self._uncopied).dump(self._value)
        except Exception:
            return None
        return file.getvalue()


class _Pickler(pickle.Pickler):
    """Code and sentinels stay the objects that they are, so lambdas and local classes work too."""

    def __init__(self, file: io.BytesIO, uncopied: dict[int, object]) -> None:
        super().__init__(file)
        self._uncopied = uncopied

    def persistent_id(self, value: object) -> int | None:
        if type(value) is not object and not isinstance(value, type | FunctionType | ModuleType):
            return None
        self._uncopied[id(value)] = value
        return id(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, uncopied: dict[int, object]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._uncopied = uncopied

    def persistent_load(self, key: int) -> object:
        return self._uncopied[key]
