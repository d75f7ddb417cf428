"""Answers from the capability model: an agent's sessions pooled, for each context in which it ran."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Final

import polars as pl

from glassmind_platform.extensions.learning.rules.advice import (
    Share,
    add_up,
    advise,
    failures_of,
    sessions_since_change,
    shares_of,
)
from glassmind_platform.extensions.learning.rules.capability import CONTEXT, SITUATION
from glassmind_platform.extensions.learning.rules.options import COMPETENCE_FLOOR
from glassmind_platform.extensions.learning.views import CAPABILITY
from glassmind_platform.ingest.bookmarks import load_bookmarks
from glassmind_platform.ingest.files import Source, find_files
from glassmind_platform.rows import SESSION_KEY
from glassmind_platform.text import plural
from glassmind_platform.views.evidence import SESSIONS
from glassmind_platform.workspace import Workspace

_WORST_FIRST: Final = ("abstain", "probe", "reuse")


@dataclass(frozen=True, kw_only=True)
class Standing:
    """How an agent fares in one situation. A part of it that is None stands for any."""

    state: str | None = None
    action: str | None = None
    option_id: str | None = None
    advice: str
    reason: str
    turns: int
    episodes: int
    solved: Share | None
    sound: Share | None
    progress: Share | None
    failures: dict[str, Share]

    @property
    def situation(self) -> str:
        parts = (("in", self.state), ("doing", self.action), ("under", self.option_id))
        return " ".join(f"{word} {value}" for word, value in parts if value is not None) or "anywhere"

    @property
    def episodes_without_result(self) -> int:
        return self.episodes - (self.solved.of if self.solved else 0)

    @property
    def failures_seen(self) -> str:
        counts = ((source.replace("_", " "), share.count) for source, share in self.failures.items())
        return ", ".join(f"{source} {count:,}" for source, count in counts if count)


@dataclass(frozen=True, kw_only=True)
class Capability:
    agent: str
    suite: str
    profile_sha256: str
    morphology: str
    representation: str | None
    authority: str | None
    budget: str | None
    sessions: list[str]
    """Those that are pooled, newest first."""
    sessions_before_change: int
    """Older ones, left out because they fared differently beyond doubt."""
    overall: Standing
    situations: list[Standing]
    """Worst first."""

    @property
    def circumstances(self) -> str:
        stated = {
            "profile": self.profile_sha256[:12],
            "morphology": self.morphology,
            "representation": self.representation,
            "authority": self.authority,
            "budget": self.budget,
        }
        older = self.sessions_before_change
        return (
            f"From {plural(len(self.sessions), 'session')}"
            + (f", leaving out {older:,} from before a change" if older else "")
            + f"; {', '.join(f'{name} {value}' for name, value in stated.items() if value)}."
        )


def read_contexts(
    workspace: Workspace, agents: Sequence[str], suite: str | None = None
) -> list[pl.DataFrame]:
    """The model's rows for each agent and context, all newest first."""
    wanted = pl.col("agent").is_in(list(agents))
    rows = workspace.table(CAPABILITY.table).read(
        where=wanted if suite is None else wanted & (pl.col("suite") == suite)
    )
    arrivals = pl.DataFrame(
        [(*key, each.arrival_order) for key, each in workspace.state.sessions.items()],
        {"agent": pl.String, "session": pl.String, "arrival": pl.Int64},
        orient="row",
    )
    dates = workspace.table(SESSIONS.table).read([*SESSION_KEY, "ended_at"]).join(arrivals, on=SESSION_KEY)
    newest_first = rows.join(dates, on=SESSION_KEY).sort(
        "ended_at", "arrival", descending=True, nulls_last=True
    )
    return newest_first.partition_by("agent", *CONTEXT, maintain_order=True)


def files_waiting(workspace: Workspace) -> int:
    """How many files in the local inbox hold something that no run has read."""
    if not workspace.inbox.is_dir():
        return 0
    read = load_bookmarks(workspace.private("bookmarks.json"), workspace.ledger.log)
    waiting = 0
    for file in find_files(workspace, Source([workspace.inbox])):
        with suppress(OSError):
            waiting += file.path.stat().st_size != (read[file.name].offset if file.name in read else 0)
    return waiting


def assess(
    rows: pl.DataFrame, asked: dict[str, str] | None = None, floor: float = COMPETENCE_FLOOR
) -> Capability:
    """From the rows of one context. `asked` names the one situation that is wanted."""
    is_total = pl.all_horizontal(pl.col(SITUATION).is_null())
    totals = rows.filter(is_total).to_dicts()
    pooled = totals[: sessions_since_change(totals)]
    sessions = [each["session"] for each in pooled]
    by_situation: dict[tuple[str | None, ...], list[dict[str, Any]]] = {}
    for row in rows.filter(~is_total, pl.col("session").is_in(sessions)).iter_rows(named=True):
        by_situation.setdefault(tuple(row[name] for name in SITUATION), []).append(row)
    if asked:
        key = tuple(asked.get(name) for name in SITUATION)
        by_situation = {key: by_situation.get(key, [])}
    situations = [
        _standing(each, floor, **dict(zip(SITUATION, key, strict=True))) for key, each in by_situation.items()
    ]
    return Capability(
        **{name: totals[0][name] for name in ("agent", *CONTEXT)},
        sessions=sessions,
        sessions_before_change=len(totals) - len(pooled),
        overall=_standing(pooled, floor),
        situations=sorted(situations, key=_badness),
    )


def _standing(rows: list[dict[str, Any]], floor: float, **situation: str | None) -> Standing:
    counts = add_up(rows)
    shares = shares_of(counts)
    answer = advise(shares, floor, counts["unresolved_episodes"])
    return Standing(
        **situation,
        advice=answer.advice,
        reason=answer.reason if counts["turns"] else "the model holds no such turn",
        turns=counts["turns"],
        episodes=counts["episodes"],
        solved=shares["solved"],
        sound=shares["sound"],
        progress=shares["progress"],
        failures=failures_of(counts),
    )


def _badness(standing: Standing) -> tuple[int, int, int, str]:
    failures = sum(share.count for share in standing.failures.values())
    # Of situations with as many failures, the narrowest says best where they lie.
    breadth = standing.turns if failures else -standing.turns
    return _WORST_FIRST.index(standing.advice), -failures, breadth, standing.situation
