"""A workspace: its config, its lake, its key, and what it takes to write to it."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property, wraps
from itertools import chain
from pathlib import Path
from typing import Any, Concatenate, Final, ParamSpec, Self, TypeVar

import msgspec

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import State
from glassmind_platform.config.loading import load_config
from glassmind_platform.config.model import Config, is_bucket
from glassmind_platform.errors import GlassmindError, LakeError, UsageError
from glassmind_platform.home import CONFIG_NAME, find_home
from glassmind_platform.judging.declarations import use_config
from glassmind_platform.judging.staleness import lose_history
from glassmind_platform.lake.schema import TableSpec
from glassmind_platform.lake.store import Store
from glassmind_platform.lake.table import OvertakenError, Table
from glassmind_platform.lake.tidying import has_become_due, tidy
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.receipts.signing import SigningKey
from glassmind_platform.redaction.redactor import Redactor
from glassmind_platform.redaction.showing import show_by, shown
from glassmind_platform.turns import VERDICT_RULES_VERSION
from glassmind_platform.workspace.keys import KEY_FILE, OUTGOING_KEY_FILE, read_key, signing_key
from glassmind_platform.workspace.last_head import last_head, remember_head
from glassmind_platform.workspace.ledger import Ledger, require_known_format
from glassmind_platform.workspace.workers import Workers

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

PRIVATE_FOLDER: Final = ".glassmind"
_MOST_ATTEMPTS: Final = 20


class Watcher:
    """Hears how long work is going. This one says nothing."""

    def progress(self, task: str, done: int, total: int) -> None:
        pass

    def notice(self, message: str) -> None:
        pass


class Workspace:
    def __init__(self, home: Path, config: Config) -> None:
        self.home, self.config = home, config
        self.redactor = Redactor(config.redaction.patterns, config.redaction.keys)
        show_by(self.redactor)
        self.bucket_inbox = config.storage.inbox if is_bucket(config.storage.inbox) else None
        # The recorder writes to a local file, so the folder counts beside a bucket too.
        self.inbox = home / Path("inbox" if self.bucket_inbox else config.storage.inbox).expanduser()
        self.store = _store_at(config.storage.lake, home)
        self.clock: Callable[[], datetime] = lambda: datetime.now(UTC)
        self.watcher = Watcher()
        self.workers = _workers_for(config.compute.scheduler, self.store)
        self._is_writing = False
        self._ledger: Ledger | None = None
        self._lost: ev.HistoryLost | None = None
        self._warned: str | None = None
        self._tables: dict[str, Table] = {}

    @classmethod
    def open(cls, home: str | os.PathLike[str] | None = None) -> Self:
        found = find_home(home)
        if found is None:
            raise UsageError(
                f"There is no {CONFIG_NAME} in {Path.cwd()} or above it.\n"
                "Run `glassmind init` here, or name a workspace with --home."
            )
        workspace = cls(found, load_config(found / CONFIG_NAME))
        require_known_format(workspace.store)
        return workspace

    @property
    def ledger(self) -> Ledger:
        """The audit log as it was when first asked for, with this workspace's own decisions since."""
        if self._ledger is None:
            seen = last_head(self.home / PRIVATE_FOLDER)  # First, since a writer may be ahead of us.
            ledger = self._ledger = Ledger(self.store)
            self._lost = None
            if seen:
                self._lost = seen.lost_from(ledger.state.origin, ledger.log.leaf_hash(seen.size - 1))
                warning = self._lost.told if self._lost else seen.unless_it_is(ledger.state.origin)
                if warning and warning != self._warned:
                    self._warned = warning
                    self.watcher.notice(f"warning: {shown(warning)}.")
        return self._ledger

    @property
    def state(self) -> State:
        return self.ledger.state

    @cached_property
    def key(self) -> SigningKey:
        return signing_key(self.private("keys") / KEY_FILE)

    def table(self, spec: TableSpec) -> Table:
        if spec.name not in self._tables:
            self._tables[spec.name] = Table(self.store, spec)
        return self._tables[spec.name]

    def private(self, name: str) -> Path:
        """A path in the folder for keys, caches and Dagster's own files, which git is told to ignore."""
        folder = self.home / PRIVATE_FOLDER
        try:
            folder.mkdir(exist_ok=True)
            ignore = folder / ".gitignore"
            if not ignore.exists() or not ignore.stat().st_size:  # A crash or a full disk leaves it empty.
                ignore.write_text("*\n")
        except OSError as error:
            raise LakeError(f"{folder}: {error.strerror}.\nThe workspace must be writable.") from None
        return folder / name

    def settings(self) -> ev.ConfigUsed:
        """The part of the config that decisions and views depend on."""
        config = self.config
        claims = sorted(
            (block.to_claim() for block in config.claim), key=lambda each: (each.agent, each.claim_id)
        )
        return ev.ConfigUsed(
            claims=tuple(msgspec.structs.replace(each, claim_text=shown(each.claim_text)) for each in claims),
            policy=_as_logged(config.governance.policy, self.redactor),
            selfmodel_binding=config.governance.selfmodel_binding,
            chunking_version=config.governance.chunking_version,
            verdict_rules=VERDICT_RULES_VERSION,
            settle_seconds=config.evidence.settle,
            trusted_gate_keys=tuple(sorted(config.trust.gate_keys)),
            reflection=config.reflection.model_dump(mode="json"),
        )

    def lost_history(self) -> Iterator[ev.AnyEvent]:
        """What follows where the lake is older than a head that this workspace has signed."""
        state = self.state
        if self._lost:
            yield from lose_history(state, self._lost)

    def decide(self, events: Iterable[ev.AnyEvent], now: datetime | None = None) -> list[ev.Entry]:
        """Commit what a rule yields to the audit log."""
        outgoing = self.private("keys") / OUTGOING_KEY_FILE
        try:
            predecessor = read_key(outgoing) if outgoing.exists() else None
            now = now or self.clock()
            entries = self.ledger.commit(chain(self.lost_history(), events), now, self.key, predecessor)
        except BaseException:
            self.forget()
            raise
        if entries:
            remember_head(self.home / PRIVATE_FOLDER, self.ledger, now)
        if predecessor is not None:
            outgoing.unlink()
        added = entries[-1].event if entries else None
        if isinstance(added, ev.KeyAdded) and not added.endorsement and len(self.state.key_ids) > 1:
            self.watcher.notice(
                f"warning: the lake was signed by key {self.state.key_ids[-2][:12]}, and is now signed by "
                f"{added.key_id[:12]}, which that key did not endorse. See `glassmind keys list`."
            )
        return entries

    def log_config(self) -> None:
        """Make the config as it stands the one that decisions and views follow."""
        self.decide(use_config(self.state, self.settings()))

    def forget(self) -> None:
        """Read the lake afresh from here on."""
        self._ledger, self._tables = None, {}

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the lake's one writer. Nested uses share the outermost one."""
        if self._is_writing:
            yield
            return
        with ExitStack() as stack:
            try:
                stack.enter_context(
                    self.store.exclusive(lambda: self.watcher.notice("Waiting for another run to end."))
                )
            except OSError as error:
                raise LakeError(
                    f"{self.store.root}: {error.strerror}.\nThe lake must be a writable folder."
                ) from None
            stack.callback(self.workers.close)
            stack.callback(setattr, self, "_is_writing", False)
            self._is_writing = True
            vars(self).pop("key", None)  # The writer before may have rotated it.
            self.forget()
            yield
            if self._ledger and "key" in vars(self):
                with suppress(OSError, GlassmindError):  # It only saves time.
                    self._ledger.summarize(self.key)
            self._tidy_what_is_due()

    def _tidy_what_is_due(self) -> None:
        tables = [*self._tables.values(), *([self._ledger.log.table] if self._ledger else [])]
        for table in filter(has_become_due, tables):
            try:
                tidy(Table(self.store, table.spec), self.clock, self.config.schedule.keep_removed_files)
            except GlassmindError as error:  # The work itself is done, and a later writer tries again.
                self.watcher.notice(f"warning: {table.spec.name} was not tidied: {error}")
            self._tables.pop(table.spec.name, None)


def _as_logged(policy: Any, redactor: Redactor) -> Any:
    """The log cannot be erased. The digest lets a change of the secret still move the governance hash."""
    hidden = redactor.data(policy)
    return policy if hidden == policy else {"redacted": hidden, "sha256": digest(policy)}


def _store_at(place: str, home: Path) -> Store:
    if is_bucket(place):
        from glassmind_platform.lake.bucket import BucketStore

        return BucketStore(place)
    return Store(str(home / Path(place).expanduser()))


def _workers_for(scheduler: str | None, store: Store) -> Workers:
    if scheduler is None:
        return Workers()
    from glassmind_platform.workspace.cluster import ClusterWorkers

    return ClusterWorkers(scheduler, store)


def as_writer(
    work: Callable[Concatenate[Workspace, Arguments], Result],
) -> Callable[Concatenate[Workspace, Arguments], Result]:
    """Run as the one writer, and again from a fresh read if a writer on another machine commits first."""

    @wraps(work)
    def run(workspace: Workspace, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with workspace.writing():
            for _ in range(_MOST_ATTEMPTS - 1):
                try:
                    return work(workspace, *args, **kwargs)
                except OvertakenError:
                    workspace.forget()
            return work(workspace, *args, **kwargs)

    return run
