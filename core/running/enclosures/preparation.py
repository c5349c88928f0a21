"""What is made once for all of a campaign's sandboxes: a back end, and the frozen templates."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.input.fingerprint.entries import as_recorded
from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.enclosures import choice, home, view
from passgrid.core.running.process.supervisor import Supervisor, new_scratch_root
from passgrid.core.running.templates.answers import answer_files_of
from passgrid.core.running.templates.checks import (
    TemplateCaveats,
    check_patterns_have_a_template,
    templates_of,
)
from passgrid.core.running.templates.files import remove_folder
from passgrid.core.running.templates.freezing import freeze
from passgrid.core.running.templates.paths import shared_folder
from passgrid.core.running.templates.restoring import digest_of_tests
from passgrid.core.running.templates.survey import survey
from passgrid.core.vocabulary.events import Task


class Preparation:
    """Its folder lasts until `close`, or else for as long as this object and this process do."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings  # With their `surroundings`, once those are known.
        self.digests: dict[str, str] = {}  # Of the templates' files, by path.
        self.tests: dict[str, str] = {}  # A digest of each template's tests, by a name for them.
        self.caveats: list[str] = []
        self._root = new_scratch_root()
        self._supervisor = Supervisor(str(self._root))
        self._held = contextlib.ExitStack()
        self.close = weakref.finalize(self, _release, self._held, os.getpid())

    @classmethod
    def of(cls, settings: Settings, tasks: Sequence[Task]) -> Preparation:
        _check(settings)
        self = cls(settings)
        if not (settings.template or choice.wants_a_sandbox(settings)):
            return self
        templates = templates_of(settings.template, tasks) if settings.template else []
        answers = {path for task in tasks for path in answer_files_of(task, settings)}
        with self._closed_if_it_fails():
            chosen = choice.choose(settings, self._root, self._supervisor)
            if chosen.kind != "none":
                chosen = replace(chosen, git_identity=home.git_identity(settings.folder))
                chosen = replace(chosen, answers=sorted(map(os.path.realpath, answers)))
            if chosen.kind in ("bubblewrap", "image"):
                needed = view.needed_paths(settings, chosen.kind == "bubblewrap")
                secret = view.secret_paths(settings, has_answers=bool(answers))
                chosen = replace(chosen, needed=needed, secret=secret)
            self.settings = replace(settings, surroundings=chosen)
            self._freeze(templates)
        return self

    @classmethod
    def on_this_machine(cls, settings: Settings) -> Preparation:
        """For a worker of a cluster, which may lack the templates that were frozen elsewhere."""
        self = cls(settings)
        theirs = settings.surroundings.templates
        if all(os.path.isdir(frozen.folder) for frozen in theirs.values()):
            return self
        with self._closed_if_it_fails():
            self._freeze(theirs)
            for template, frozen in self.settings.surroundings.templates.items():
                if frozen.digest != theirs[template].digest:
                    cause = "on a worker, the template is not what it was at the start"
                    raise PassgridError(cause, "Give every worker the same one.", file=template)
        return self

    def _freeze(self, templates: Iterable[str]) -> None:
        frozen = {}
        caveats = TemplateCaveats(self.settings)
        for number, template in enumerate(templates):
            name = os.path.relpath(template, shared_folder(self.settings.template or template))
            layout = survey(template, self.settings.record)
            caveats.add(name, layout)
            result = freeze(layout, self._root / str(number), self.settings)
            frozen[template] = result.template
            for path, digest in result.digests.items():
                self.digests[as_recorded(os.path.normpath(f"{name}/{path}"))] = digest
            whose = "the template's" if name == "." else f"{as_recorded(name)}'s"
            self.tests[f"{whose} tests"] = digest_of_tests(result.digests, self.settings)
            self.caveats += result.caveats
        self.caveats[:0] = caveats.in_words()
        surroundings = replace(self.settings.surroundings, templates=frozen)
        self.settings = replace(self.settings, surroundings=surroundings)

    @contextlib.contextmanager
    def _closed_if_it_fails(self) -> Iterator[None]:
        try:
            self._held.enter_context(self._supervisor.guarded())
            self._held.callback(remove_folder, self._root)
            self._root.mkdir(mode=0o700)
            yield
        except OSError as error:
            self.close()
            cause = f"the template cannot be copied: {os_cause(error)}"
            remedy = "Make room there, or set TMPDIR to another folder."
            raise PassgridError(cause, remedy, file=self._root.parent) from None
        except BaseException:
            self.close()
            raise


def _release(held: contextlib.ExitStack, owner: int) -> None:
    if os.getpid() == owner:  # A fork must leave its parent's folder alone.
        held.close()


def _check(settings: Settings) -> None:
    check_patterns_have_a_template(settings)
    if settings.image and settings.sandbox != "auto":
        raise PassgridError("--image is a sandbox itself", "Leave out --sandbox.")
    if settings.share and not choice.wants_a_sandbox(settings):
        raise PassgridError("--share has no effect without a sandbox", "Leave it out.")
    for path in settings.share:
        if not os.path.exists(path):
            raise PassgridError("there is nothing to share", "Create it first.", file=path)
