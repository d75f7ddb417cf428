"""What an importer is, and the plain records in which it describes a run."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from glassmind_platform.reading.input_file import InputFile, Parses
from glassmind_platform.reading.naming import Spellings
from glassmind_platform.receipts.receipt import OutcomeStatus
from glassmind_platform.redaction.redactor import Redactor


@dataclass(frozen=True)
class ImportOptions:
    """What the user says about the files."""

    agent: str | None = None
    """Replaces the agent's name."""
    suite: str | None = None
    """Replaces the suite's name, unless the run holds several suites."""
    profile: Mapping[str, Any] = field(default_factory=dict)
    """Is laid over the profile that the file gives."""
    redactor: Redactor = field(default_factory=Redactor)
    run: str | None = None
    """Names the run, which is then a new event even if its results equal those of another."""
    is_given: Callable[[Path], bool] = lambda _: True
    """Whether a file that lies beside the one in hand is input too, now or earlier."""
    given_files: Callable[[], Iterable[Path]] = tuple
    """The other input, now or earlier, wherever it lies."""
    known_sessions: Collection[tuple[str, str]] = ()
    """The agent and id of each session that was taken in before."""
    agents: Spellings = field(default_factory=Spellings)
    """The agents that exist. A name that a file spells in another way is still that agent."""
    suites: Spellings = field(default_factory=Spellings)
    notice: Callable[[str], None] = lambda _: None
    """Hears what the user should know about a file that is read nevertheless."""
    hold_traces: Callable[["ImportOptions", InputFile], None] | None = None
    """Takes a file of spans, whose traces may go on in other files and runs."""
    is_counted: Callable[[str, str, str], bool] | None = None
    """By agent, suite and episode: whether a unit was taken in when the file was shorter."""
    parses: Parses = field(default_factory=Parses)
    """For a file that is wanted in the turns of several."""


@dataclass(frozen=True, slots=True)
class Turn:
    """One action, and what came of it. Large values are kept as digests."""

    action: Mapping[str, Any]
    afterstate: Mapping[str, Any] | None = None
    at: datetime | None = None


@dataclass(slots=True)  # A frozen one takes five times as long to make.
class Unit:
    """What a harness counts once: a sample, a test, a play. It becomes an episode."""

    name: str
    """The same in every run, so that two runs can be compared unit by unit."""
    scores: Mapping[str, float | None] | None
    """None where the file shows no outcome at all."""
    status: OutcomeStatus = "scored"
    """`errored` leaves the denominator. Where the harness counts errors as failures, score 0 instead."""
    tags: Mapping[str, Any] = field(default_factory=dict)
    n: int | None = None
    """Set where this stands for `n` units that the file does not list."""
    at: datetime | None = None
    turns: Iterable[Turn] = ()
    error: str = ""
    """What it crashed with, for people to read."""


@dataclass(frozen=True, kw_only=True)
class Session:
    """One run of one agent on one suite."""

    agent: str | None
    """None where the content names none. A file's name must not choose it, or a renamed copy counts twice."""
    suite: str
    units: Sequence[Unit]
    identity: Any
    """JSON-like data that tells this run from every other, and is equal in every copy of it."""
    label: str | None = None
    """The readable start of the session id, where copies of a run may disagree about `suite`."""
    profile: Mapping[str, Any] = field(default_factory=dict)
    """What defines the agent."""
    definition: Mapping[str, Any] = field(default_factory=dict)
    """What defines the suite besides its name. A change here or in `verifier` makes claims stale."""
    verifier: Mapping[str, Any] = field(default_factory=dict)
    """How units are scored."""
    conditions: Mapping[str, Any] = field(default_factory=dict)
    """What is worth keeping but defines neither the agent nor the suite."""
    whole_run_scores: Mapping[str, float] = field(default_factory=dict)
    """Metrics that are no mean over units, such as BLEU. Every scored unit is given the run's value."""
    at: datetime | None = None
    partial: bool = False
    one_of_several_suites: bool = False
    """The run holds other suites too, so `ImportOptions.suite` must not give them all one name."""
    formerly: Callable[[], Iterable["Session"]] = tuple
    """What an earlier release made of the same evidence, where its id differs. A lake that holds one of
    these has counted the evidence already. Their units are not looked at."""


@dataclass(frozen=True)
class Importer:
    """One format. Other packages name an instance in the entry point group `glassmind.importers`."""

    name: str
    """Receipts get the source `import:<name>`."""
    recognises: Callable[[InputFile], bool]
    """Decides by `head`, `preview` or `member_names`, and never reads the whole file."""
    read: Callable[[InputFile, ImportOptions], Iterable[Session]]
    """Raises `RefusedFileError` for a file that it cannot read with certainty."""
