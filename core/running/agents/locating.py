"""Find a command's program and the user's own scripts, also from a trial's folder."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from pathlib import Path

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input import placeholders
from passgrid.core.input.provenance import is_script
from passgrid.core.input.settings.schema import Hook, Settings

SHELL = lazy_regex(r"(?:ba|da|z|k)?sh")
SHELL_SCRIPT_OPTION = lazy_regex(r"-[a-z]*c")
INTERPRETER = lazy_regex(rf"{SHELL.pattern}|python[\d.]*|node|ruby|perl|php|Rscript|source|\.")
# In a shell script, this matches a command's start, any interpreter, and the file that it runs.
_FILE_THAT_IS_RUN = lazy_regex(
    rf"""(?:^|[;&|(\n])\s*(?:exec\s+)?(?:(?:[\w./-]*/)?(?:{INTERPRETER.pattern})\s+(?:-\w+\s+)*)?
    (?P<file>[\w.][\w./-]*)(?=[\s;&|)]|$)""",
    re.VERBOSE,
)


def locate_hook(command: Hook, settings: Settings) -> Hook:
    if isinstance(command, str):
        return _script_with_full_paths(command, settings)
    return locate(command, settings)


def locate(command: list[str], settings: Settings) -> list[str]:
    """Check that a command can be started, and return it as a trial must spell it."""
    program = command[0]
    if placeholders.names_in([program]) and " " not in program.partition("{")[0]:
        return command  # Each task names its own program.
    _check_program(program, settings)
    if settings.works_in_scratch:
        return _with_full_paths(command, settings)
    return command


def _check_program(program: str, settings: Settings) -> None:
    path = Path(settings.folder, program)
    is_path = "/" in program
    if settings.image:
        return  # The image may have it.
    if is_path and (settings.works_in_scratch or settings.setup):
        return  # The template or the set-up may yet provide it.
    if shutil.which(path if is_path else program, path=settings.agent.env.get("PATH")):
        return
    if os.path.isfile(path):
        remedy = f"Run it with its interpreter, or `chmod +x {program}`"
        if not is_path:
            remedy += f", and write ./{program}"
        raise PassgridError(f"'{program}' cannot be run as a command", f"{remedy}.")
    if " " in program:
        remedy = "Give each argument separately, without quotes around the whole command."
    else:
        remedy = "Check its spelling and your PATH."
    raise PassgridError(f"the command '{program}' cannot be found", remedy)


def _with_full_paths(command: list[str], settings: Settings) -> list[str]:
    """Give the user's scripts their full paths, without which a scratch folder lacks them."""
    words = []
    is_shell = SHELL.fullmatch(os.path.basename(command[0]))
    for position, word in enumerate(command):
        if is_shell and position > 1 and SHELL_SCRIPT_OPTION.fullmatch(command[position - 1]):
            words.append(_script_with_full_paths(word, settings))
        else:
            words.append(_full_path(word, settings, is_program=position == 0) or word)
    return words


def _script_with_full_paths(script: str, settings: Settings) -> str:
    """Give full paths only to the files that a script runs. Other words may name outputs."""

    def located(command: re.Match[str]) -> str:
        path = _full_path(command["file"], settings, is_program=True)
        return command[0].removesuffix(command["file"]) + shlex.quote(path) if path else command[0]

    return _FILE_THAT_IS_RUN.sub(located, script) if settings.works_in_scratch else script


def _full_path(word: str, settings: Settings, is_program: bool) -> str | None:
    """Return the full path of a user's script that no template holds, or else None."""
    folder = Path(settings.folder)
    if not (
        is_script(word, folder) or (is_program and "/" in word and os.path.isfile(folder / word))
    ):
        return None
    for frozen in settings.sandbox_spec.templates.values():
        if os.path.lexists(Path(frozen.folder, word)) or os.path.normpath(word) in frozen.hidden:
            return None
    return str(folder / word)
