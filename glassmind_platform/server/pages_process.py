"""Makes the pages, and between questions keeps up with the lake. It ends when its input does."""

import gc
import os
import pickle
import select
import sys
import time
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Final

from glassmind_platform.alerts.failures import cause_of
from glassmind_platform.errors import GlassmindError, LakeError
from glassmind_platform.lake.schema import AUDIT_EVENTS
from glassmind_platform.queries.standing import Stamp, config_stamp, good_until, log_stamp, stamp_of
from glassmind_platform.redaction.showing import shown
from glassmind_platform.report.links import OVERVIEW, Address, NotFoundError
from glassmind_platform.report.pages import PAGES, Page, document, page_at, trouble_page
from glassmind_platform.report.rendering import compile_templates, content_policy
from glassmind_platform.report.scope import Scope
from glassmind_platform.server.pages import Answer, Question
from glassmind_platform.text import plural
from glassmind_platform.views.evidence import SESSIONS
from glassmind_platform.workspace import Workspace

_LOOK_EVERY: Final = 0.5
_REST_FOR_EACH_SECOND_READ: Final = 10
"""So that keeping up with a busy lake, for nobody, takes a tenth of a core at most."""
_SECONDS_AHEAD: Final = 5


class Reader:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._scope: Scope | None = None
        self._stamps: dict[Path, Stamp] = {}
        self._good_until = self._rested_at = 0.0

    def answer(self, question: Question) -> Answer:
        try:
            status, page = 200, self._page(question)
        except NotFoundError as error:
            title, words = error.args
            status, page = 404, trouble_page(title, words, datetime.now(UTC), tone="unsupported")
        except Exception as error:
            if self._scope and not isinstance(error, GlassmindError | OSError):
                print(shown(traceback.format_exc()), file=sys.stderr)
                status, title = 500, "This page could not be made"
                words = (
                    f"{cause_of(error)}\nThat is a fault in Glass Mind. `glassmind status` has the claims."
                )
            else:
                self._scope, status, title = None, 503, "The claims cannot be read"
                words = f"{cause_of(error)}\nUntil that is mended, no claim is known to hold."
            page = trouble_page(title, words, datetime.now(UTC), tone="falsified")
        return Answer(status, document([page], is_live=True).encode(), content_policy())

    def keep_up(self) -> None:
        if time.monotonic() >= self._rested_at and not self._is_current(_SECONDS_AHEAD):
            with suppress(Exception):  # Whoever asks next is told.
                self._read()

    def _page(self, question: Question) -> Page:
        address = Address(question.page or OVERVIEW, tuple(question.query.items()))
        if address.page not in PAGES:
            raise NotFoundError("There is no such page", "The link may have been cut short.")
        notices = []
        if question.problem:
            problem = " ".join(question.problem.splitlines())
            notices.append(f"New evidence is not being judged, so this may be out of date. {problem}")
        if question.backlog and address.page == "health":
            notices.append(f"Waiting to be judged: {plural(question.backlog, 'trace, score or post')}.")

        def make(scope: Scope) -> Page:
            return page_at(scope, address, lambda each: each.url, notices, is_in_doubt=bool(question.problem))

        if self._scope and self._is_current():
            with suppress(LakeError):  # Upkeep may have deleted a file since.
                return make(self._scope)
        return make(self._read())

    def _is_current(self, seconds_ahead: float = 0) -> bool:
        if self._scope is None or time.time() + seconds_ahead >= self._good_until:
            return False
        return all(stamp_of(path) == stamp for path, stamp in self._stamps.items())

    def _read(self) -> Scope:
        started, self._scope = time.monotonic(), None
        try:
            stamps = config_stamp(self._home)
            workspace = Workspace.open(self._home)
            self._stamps = stamps | log_stamp(workspace) | _file_stamps(workspace)
            scope = Scope(workspace, is_live=True)
            self._scope, self._good_until = scope, good_until(workspace, scope.agents)
            return scope
        finally:
            ended = time.monotonic()
            self._rested_at = ended + 1 + _REST_FOR_EACH_SECOND_READ * (ended - started)


def _file_stamps(workspace: Workspace) -> dict[Path, Stamp]:
    """Damage makes no commit, so the files that the claims were read from are watched too."""
    if not (folders := list(log_stamp(workspace))):
        return {}
    tables = [workspace.table(spec) for spec in (AUDIT_EVENTS, SESSIONS.table)]
    paths = [Path(workspace.store.uri(table.spec.name, name)) for table in tables for name in table.parts]
    return {path: stamp_of(path) for path in (*paths, folders[0] / f"{tables[0].version or 0:020}.json")}


def serve() -> None:
    output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    gc.set_threshold(200_000)  # The log is millions of objects, and next to no cycles.
    reader = Reader(Path(os.environ["GLASSMIND_HOME"]))
    compile_templates()
    with suppress(EOFError, BrokenPipeError):
        while True:
            if select.select([sys.stdin], [], [], _LOOK_EVERY)[0]:
                pickle.dump(reader.answer(pickle.load(sys.stdin.buffer)), output)
                output.flush()
            else:
                reader.keep_up()


if __name__ == "__main__":
    serve()
