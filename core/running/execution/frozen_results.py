"""Keep the first result of each tool call, which later trials get while tools are frozen."""

from __future__ import annotations

import fcntl
import hashlib
import os
import pickle
from typing import Any


class FrozenResults:
    def __init__(self, shared_folder: str | None) -> None:
        """Where trials run in several processes, the results are files in that private folder."""
        self._folder = shared_folder
        self._in_memory: dict[object, Any] = {}

    def first(self, condition: str, task_id: str, call: object, returned: Any) -> Any:
        """Return this call's first result. That is `returned`, if the call is new."""
        key = (condition, task_id, call)
        if self._folder is None:
            return self._in_memory.setdefault(key, returned)
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        name = hashlib.sha256(ascii(key).encode()).hexdigest()
        with open(os.path.join(self._folder, name), "a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            if stored := file.read():
                return pickle.loads(stored)
            file.write(pickle.dumps(returned))
        return returned
