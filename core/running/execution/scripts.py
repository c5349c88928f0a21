"""Find the source files that a harness runs, without running any of them."""

from __future__ import annotations

import glob
import os
import shlex
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input import placeholders
from passgrid.core.input.git import MOST_FILES
from passgrid.core.input.provenance import is_script
from passgrid.core.input.settings.schema import Hook, Settings
from passgrid.core.input.tasks import field_text
from passgrid.core.records.events import Task
from passgrid.core.running.agents.locating import INTERPRETER, SHELL, SHELL_SCRIPT_OPTION
from passgrid.core.running.execution.harness import Harness

_PWD = lazy_regex(r"\$PWD\b|\$\{PWD\}")
_NAME_OF_A_TEST = lazy_regex(r"(run[-_]?)?(tests?|check(s|er)?|verify|verifier|grader?)([-_].*)?")
_NAME_OF_A_RESULT = lazy_regex(r"(?<![a-z])(expected|golden)(?![a-z])")
_TEST_RUNNER = lazy_regex(r"pytest|unittest|jest|vitest|mocha|bats|rspec")
_INSTALLED = {"site-packages", "dist-packages"}


def scripts_of(harness: Harness, tasks: list[Task]) -> list[Path]:
    """Return the files of the grader, the set-up, the tear-down and the agents.

    The agents' own come last, so that they count where names clash or files are too many.
    """
    settings = harness.settings
    scripts = _imported_files() if harness.calls_user_code else []
    for command in (settings.setup, *harness.grader.commands, settings.teardown):
        if command:
            scripts += _named_in(command, settings, tasks)
    scripts += harness.grader.scripts
    for name in harness.agents:
        # An agent's placeholders name what it works on, which it may well change.
        scripts += _named_in(harness.conditions[name].command, settings, tasks=[])
    for agent in harness.agents.values():
        scripts += agent.scripts
    last_first = dict.fromkeys(reversed(scripts))
    return list(reversed(last_first))


def graders_scripts_of(harness: Harness, tasks: list[Task]) -> list[Path]:
    scripts = list(harness.grader.scripts)
    for command in harness.grader.commands:
        scripts += _named_in(command, harness.settings, tasks)
    return scripts


def tests_named_by(command: Hook, lookup: placeholders.Lookup) -> Iterator[str]:
    """Yield patterns for the tests that a check runs, and for the results that it compares with.

    A check may also name the file that the agent is to mend. So a file is a test only by its name.
    """
    folder = ""
    so_far: list[str] = []  # These are the current command's words, without its options.
    previous = ""
    for word in _words_of(command):
        word = placeholders.fill(word.replace("{dir}", ".").replace("$PASSGRID_DIR", "."), lookup)
        is_given_to_a_runner = any(_TEST_RUNNER.fullmatch(each) for each in so_far)
        is_run = is_given_to_a_runner or not so_far or INTERPRETER.fullmatch(so_far[-1])
        if previous == "cd":
            folder = os.path.join(folder, word)
        elif not previous.endswith(">"):
            modules = _file_names(word, "-m") if "unittest" in so_far else []
            for name in (*_file_names(word, previous), *modules):
                is_test = is_run and _NAME_OF_A_TEST.fullmatch(Path(name).stem)
                if is_test or _NAME_OF_A_RESULT.search(name):
                    yield "/" + glob.escape(os.path.normpath(os.path.join(folder, name)))
        if word in ("&&", "||", ";", "|", "(", "exec"):
            so_far = []
        elif not word.startswith("-"):
            so_far.append(os.path.basename(word))
        previous = word


def _imported_files() -> list[Path]:
    """Return the modules in this process that are the user's own, and not installed or Python's."""
    standard_library = sysconfig.get_path("stdlib")
    files = []
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in ("passgrid", "__main__", *sys.builtin_module_names):
            continue
        try:
            # A lazy module would load itself on an ordinary look at its attributes.
            file = object.__getattribute__(module, "__dict__").get("__file__")
        except AttributeError:
            continue
        if not isinstance(file, str) or file.startswith(standard_library):
            continue
        if _INSTALLED.isdisjoint(file.split(os.sep)) and os.path.isfile(file):
            files.append(Path(file))
    return sorted(files)


def _named_in(command: Hook, settings: Settings, tasks: list[Task]) -> list[Path]:
    """Return the scripts among a command's words, with its placeholders filled for each task."""
    words = _words_of(command)
    folders = [settings.folder]
    if settings.template:
        folders.append(settings.template)
    variants = {(tuple(words), folder): None for folder in folders}
    if placeholders.names_in([*words, *folders]):
        for task in tasks[:MOST_FILES]:
            lookup = partial(field_text, task)
            filled = tuple(placeholders.fill(word, lookup) for word in words)
            for folder in folders:
                variants[filled, placeholders.fill(folder, lookup)] = None
    return [path for words, folder in variants for path in _scripts_among(words, Path(folder))]


def _words_of(command: Hook) -> list[str]:
    """Return a command's words, with those of any script that it hands to `sh -c`."""
    outer = _split(command) if isinstance(command, str) else command
    words: list[str] = []
    for word in outer:
        follows_shell = len(words) >= 2 and SHELL.fullmatch(os.path.basename(words[-2]))
        if follows_shell and SHELL_SCRIPT_OPTION.fullmatch(words[-1]):
            words += _words_of(word)
        else:
            words.append(word)
    return words


def _split(script: str) -> list[str]:
    lexer = shlex.shlex(script, posix=True, punctuation_chars="();<>|&`")
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        words = list(lexer)
    except ValueError:  # A quote may stand alone, as in a comment.
        words = script.split()
    return [os.path.expanduser(os.path.expandvars(_PWD.sub(".", word))) for word in words]


def _scripts_among(words: tuple[str, ...], folder: Path) -> Iterator[Path]:
    previous = ""
    for word in words:
        if previous == "cd":
            if os.path.isdir(folder / word):
                folder = folder / word
        elif not previous.endswith(">"):  # What the command writes is not its code.
            for name in _file_names(word, previous):
                if _is_code(name, previous, folder):
                    yield folder / name
        previous = word


def _file_names(word: str, previous: str) -> list[str]:
    if previous == "-m":
        module = word.replace(".", "/")
        return [f"{module}.py", f"{module}/__main__.py"]
    without_test = word.partition("::")[0]  # pytest names a test after two colons.
    without_option = without_test.rpartition("=")[2]
    return [without_test, without_option]


def _is_code(name: str, previous: str, folder: Path) -> bool:
    if is_script(name, folder):
        return True
    path = folder / name
    if not os.path.isfile(path):
        return False
    if INTERPRETER.fullmatch(os.path.basename(previous)):
        return True
    # It may be a program of the user's own, such as ./check.
    return "/" in name and os.access(path, os.X_OK) and _is_own_program(path, folder)


def _is_own_program(path: Path, folder: Path) -> bool:
    if path.resolve().is_relative_to(folder.resolve()):
        return True
    try:
        with path.open("rb") as file:
            return file.read(2) == b"#!"
    except OSError:
        return False
