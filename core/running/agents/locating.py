"""Find a command's program and the user's own scripts, also from a trial's folder."""

from __future__ import annotations

import glob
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
    (?P<file>[\w.][\w./{{}}-]*)(?=[\s;&|)]|$)""",
    re.VERBOSE,
)


def locate_hook(command: Hook, settings: Settings) -> Hook:
    if isinstance(command, str):
        return locate_in_script(command, settings)
    return locate(command, settings)


def locate(command: list[str], settings: Settings, is_agent: bool = False) -> list[str]:
    """Check that a command can be started, and return it as a trial must spell it."""
    program = command[0]
    if placeholders.names_in([program]) and " " not in program.partition("{")[0]:
        return command  # Each task names its own program.
    _check_program(program, settings)
    if settings.works_in_scratch:
        return _with_full_paths(command, settings, is_agent)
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


def _with_full_paths(command: list[str], settings: Settings, is_agent: bool) -> list[str]:
    """Give the user's scripts their full paths, without which a scratch folder lacks them."""
    words = []
    is_shell = SHELL.fullmatch(os.path.basename(command[0]))
    for position, word in enumerate(command):
        if is_shell and position > 1 and SHELL_SCRIPT_OPTION.fullmatch(command[position - 1]):
            words.append(locate_in_script(word, settings, is_agent))
        elif _is_the_users(word, settings, position == 0, is_agent):
            words.append(str(Path(settings.folder, word)))
        else:
            words.append(word)
    return words


def locate_in_script(script: str, settings: Settings, is_agent: bool = False) -> str:
    """Give full paths only to the files that a script runs. Other words may name outputs."""

    def located(command: re.Match[str]) -> str:
        file = command["file"]
        if not _is_the_users(file, settings, True, is_agent):
            return command[0]
        # Of the whole path, only the folder can have characters that need quotes.
        return f"{command[0].removesuffix(file)}{shlex.quote(settings.folder)}/{file}"

    return _FILE_THAT_IS_RUN.sub(located, script) if settings.works_in_scratch else script


def _is_the_users(word: str, settings: Settings, is_program: bool, is_agent: bool) -> bool:
    """Return whether a word names a script in the user's folder that no template holds.

    An agent may have a script for each task, as in `solutions/{id}.sh`. In a check, such a name
    may be that of the agent's own work.
    """
    folder = Path(settings.folder)
    names = [word]
    directory = word.partition("{")[0]
    if is_agent and "/" in directory and placeholders.names_in([word]):
        names = glob.glob(placeholders.fill(glob.escape(word), lambda _: "*"), root_dir=folder)
    is_run = is_program and "/" in word
    scripts = [
        name
        for name in names
        if is_script(name, folder) or (is_run and os.path.isfile(folder / name))
    ]
    return bool(scripts) and not any(
        os.path.lexists(Path(frozen.folder, name)) or os.path.normpath(name) in frozen.hidden
        for frozen in settings.sandbox_spec.templates.values()
        for name in scripts
    )
