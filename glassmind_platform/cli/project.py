"""Where the build gate finds its lock and its config. Either may be absent, and it opens no workspace."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from glassmind_platform.builds.checking import Terms
from glassmind_platform.builds.lock import Lock, decode_lock, encode_lock
from glassmind_platform.builds.results import Build
from glassmind_platform.builds.scales import Scales, Setting
from glassmind_platform.builds.waivers import Waiver
from glassmind_platform.cli.options import given_name
from glassmind_platform.errors import UsageError
from glassmind_platform.home import CONFIG_NAME, LOCK_NAME, find_home
from glassmind_platform.importers import ImportOptions
from glassmind_platform.ingest.files import files_under
from glassmind_platform.ingest.unstored import read_build
from glassmind_platform.reading.naming import Spellings
from glassmind_platform.recorder.values import to_json_text
from glassmind_platform.redaction.redactor import Redactor
from glassmind_platform.redaction.showing import show_by
from glassmind_platform.traces.spans import Keeping

if TYPE_CHECKING:
    from glassmind_platform.config.model import Config


@dataclass(frozen=True)
class Project:
    home: Path
    lock: Path
    config: "Config | None"
    redactor: Redactor

    @classmethod
    def open(cls, named: Path | None, lock: Path | None) -> Self:
        here = Path.cwd()
        locked = (folder for folder in (here, *here.parents) if (folder / LOCK_NAME).is_file())
        home, config, redactor = find_home(named) or next(locked, here), None, Redactor()
        if not home.is_dir():
            raise UsageError(f"{home}: there is no such folder.\nName another --home.")
        if os.path.lexists(home / CONFIG_NAME):
            from glassmind_platform.config.loading import load_config

            config = load_config(home / CONFIG_NAME)
            redactor = Redactor(config.redaction.patterns, config.redaction.keys)
        show_by(redactor)
        return cls(home, (lock or home / LOCK_NAME).resolve(), config, redactor)

    def redacted(self, text: str) -> str:
        return to_json_text(text, self.redactor)

    def read_lock(self) -> Lock | None:
        return decode_lock(self.lock.read_bytes(), str(self.lock)) if self.lock.exists() else None

    def write_lock(self, lock: Lock) -> None:
        """Whole or not at all."""
        draft = self.lock.with_name(f".{self.lock.name}.{os.getpid()}")
        try:
            draft.write_bytes(encode_lock(lock))
            draft.replace(self.lock)
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise UsageError(f"{self.lock}: {error.strerror}.\nIts folder must be writable.") from None

    def options(self, agent: str | None, suite: str | None, lock: Lock | None = None) -> ImportOptions:
        """A name that a file spells in another way is still the claim's or the lock's, as it is for `run`."""
        known = [(each.agent, each.suite) for each in (self.config.claim if self.config else ())]
        known += [each.key for each in (lock.suites if lock else ())]
        return ImportOptions(
            given_name("--agent", agent),
            given_name("--suite", suite),
            redactor=self.redactor,
            agents=Spellings(each[0] for each in known),
            suites=Spellings(each[1] for each in known),
        )

    def read_build(self, paths: Sequence[Path], options: ImportOptions, *outputs: Path | None) -> Build:
        lake = self.home / (self.config.storage.lake if self.config else "lake")
        own = (self.lock, self.home / LOCK_NAME, self.home / CONFIG_NAME, lake, *outputs)
        files = files_under(paths, {path.resolve() for path in own if path})
        if self.config is None:
            return read_build(files, options, Keeping(self.redactor), ())
        keeping = Keeping(self.redactor, self.config.traces.tags, self.config.traces.version)
        return read_build(files, options, keeping, self.config.trust.gate_keys)

    def scales(self) -> Scales:
        if self.config is None:
            return Scales()
        claims = (block.to_claim() for block in self.config.claim)
        return Scales(
            {name: Setting(**dict(block)) for name, block in self.config.metric.items()},
            [replace(each, claim_text=self.redacted(each.claim_text)) for each in claims],
        )

    def terms(self, agent: str | None, only: Collection[str]) -> Terms:
        waivers = [Waiver(**dict(block)) for block in self.config.waiver] if self.config else []
        return Terms(self.scales(), waivers, datetime.now(UTC).date(), agent, only)
