"""The lake at one moment. Every page and section reads it through a `Scope`, and none writes."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Final, Generic, Self, TypeVar

import polars as pl

from glassmind_platform.audit.state import agents_named
from glassmind_platform.claims.changes import Change
from glassmind_platform.claims.claim import Claim
from glassmind_platform.lake.parts import SessionKey, reading
from glassmind_platform.lake.schema import TableSpec
from glassmind_platform.queries.checkpoints import Differ
from glassmind_platform.queries.samples import Basis, Samples
from glassmind_platform.queries.status import AgentStatus, ClaimStatus, current_state, status_of
from glassmind_platform.receipts.canonical import load_canonical
from glassmind_platform.redaction.showing import shown
from glassmind_platform.report.history import Histories
from glassmind_platform.report.links import NotFoundError, named
from glassmind_platform.report.rendering import figure
from glassmind_platform.report.versions import Version, name_versions
from glassmind_platform.rows import SESSION_KEY, TIME
from glassmind_platform.views.evidence import MEASUREMENTS, SESSIONS
from glassmind_platform.workspace import Workspace

Item = TypeVar("Item")
Card = TypeVar("Card")
MOST_AGENTS: Final = 4
_FRAMES_KEPT: Final = 32


@dataclass(frozen=True)
class Capped(Generic[Item]):
    """The start of a list, and how much of it was left out, so that the page can say so."""

    shown: Sequence[Item]
    left_out: int = 0

    def __iter__(self) -> Iterator[Item]:
        return iter(self.shown)

    def __len__(self) -> int:
        return len(self.shown)


def capped(items: Sequence[Item], most: int) -> Capped[Item]:
    return Capped(items[:most], max(0, len(items) - most))


def for_each_agent(
    agents: Sequence[Item], describe: Callable[[Item], Card], most: int = MOST_AGENTS
) -> Capped[Card] | None:
    """A section with a card for each of the first agents. With none, it is left out."""
    return Capped([describe(each) for each in agents[:most]], len(agents[most:])) or None


def capped_rows(rows: pl.DataFrame, most: int) -> Capped[dict[str, object]]:
    return Capped(rows.head(most).to_dicts(), max(0, rows.height - most))


class Scope:
    def __init__(self, workspace: Workspace, agent: str | None = None, *, is_live: bool = False) -> None:
        """`is_live` says that its readers may see the whole workspace. A file may go anywhere."""
        self.workspace, self.only_agent, self.is_live = workspace, agent, is_live
        self.now = workspace.clock()
        self.events_logged = workspace.state.size
        self.state = current_state(workspace)
        self.differ = Differ(workspace, self.state)
        self.declared = {(claim.agent, claim.claim_id): claim for claim in self.state.config.claims}
        self.histories = Histories(self.state, self._measurements_of)
        self.agents = [self._status(name) for name in agents_named(self.state, agent)]
        self.versions = lru_cache(maxsize=None)(self._name_versions)
        self._samples = Samples(workspace, self.state)
        self._behind: dict[tuple[object, ...], pl.DataFrame] = {}

    def agent_named(self, handle: str) -> AgentStatus:
        by_name = {each.agent: each for each in self.agents}
        if (name := named(handle, by_name)) is None:
            raise NotFoundError(f"There is no agent “{handle}”", "It may have been renamed.")
        return by_name[name]

    def narrowed_to(self, agent: AgentStatus) -> Self:
        narrow = copy.copy(self)
        narrow.only_agent, narrow.agents = agent.agent, [agent]
        return narrow

    def episodes_behind(self, claim: Claim, basis: Basis) -> pl.DataFrame:
        """The last few are kept, since a reader goes from a claim to its slices."""
        key = (
            claim.agent,
            claim.claim_id,
            basis.lot.position,
            basis.n,
            basis.n_missing,
            basis.episodes_spent,
        )
        if key not in self._behind:
            if len(self._behind) >= _FRAMES_KEPT:
                del self._behind[next(iter(self._behind))]
            self._behind[key] = self._samples.behind(claim, basis)
        return self._behind[key]

    def read(self, table: TableSpec, columns: Sequence[str], where: pl.Expr | None = None) -> pl.DataFrame:
        """The rows of the agents covered. For a table with a row per turn, use `count`."""
        with reading(self.workspace.store, table):
            return self._scan(table, where).select(columns).collect()

    def count(self, table: TableSpec, by: Sequence[str], where: pl.Expr | None = None) -> pl.DataFrame:
        """The `count` of rows for each value of `by`, without holding the table in memory."""
        with reading(self.workspace.store, table):
            counted = self._scan(table, where).group_by(by).agg(count=pl.len().cast(pl.Int64))
            return counted.collect(engine="streaming")

    def newest_first(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows that name an agent and a session, by the date of the session and then by its arrival."""
        ranked = rows.join(
            self.session_ranks.drop("dated_at"), on=SESSION_KEY, how="left", maintain_order="left"
        )
        return ranked.sort("rank", nulls_last=True, maintain_order=True).drop("rank")

    @cached_property
    def scores(self) -> list[str]:
        """The name of each metric that was measured."""
        return self.count(MEASUREMENTS.table, ["metric"])["metric"].drop_nulls().to_list()

    def profile_changes(self, before_sha256: str, after_sha256: str) -> list[Change]:
        return self.differ.profiles(before_sha256, after_sha256)

    def newest_sessions(self, rows: pl.DataFrame, most: int) -> dict[str, list[SessionKey]]:
        """For each agent in the rows, by name, its newest sessions among them."""
        ranked = self.newest_first(rows.select(SESSION_KEY).unique())
        by_agent = ranked.group_by("agent").agg(pl.col("session").head(most)).sort("agent")
        return {agent: [(agent, name) for name in names] for agent, names in by_agent.iter_rows()}

    def _name_versions(self, agent: str, suite: str) -> dict[str, Version]:
        lots = self.state.agent(agent).timeline(suite).lots
        digests = list(dict.fromkeys(lot.profile for lot in lots))
        texts = self.differ.profile_texts
        profiles = {each: shown(load_canonical(texts[each])) for each in digests if each in texts}
        return name_versions(digests, profiles)

    def _measurements_of(self, claim: Claim) -> pl.DataFrame:
        own = (pl.col(name) == getattr(claim, name) for name in ("agent", "suite", "metric"))
        return self.workspace.table(MEASUREMENTS.table).read(where=pl.all_horizontal(own))

    def _status(self, agent: str) -> AgentStatus:
        status = status_of(self.workspace, self.state, agent)
        return replace(status, claims=tuple(self._as_shown(agent, claim) for claim in status.claims))

    def _as_shown(self, agent: str, claim: ClaimStatus) -> ClaimStatus:
        latest = self.state.agent(agent).evaluations[claim.id]
        if claim.state == "unsupported" and latest.finding != "holds" and not self.is_live:
            return replace(claim, reason=latest.reason)  # The hint lists other agents and suites.
        if claim.state == "live" and not claim.warning:
            # A trial decides nothing, but one that fails must not hide behind the last full run.
            declared = self.declared[agent, claim.id]
            for check in self.histories.latest(declared, 1):
                value, n = check.measurement.value, check.measurement.n
                is_failing = value is None or not declared.tolerates(value)
                if is_failing and check.why_unjudged and claim.measured_at:
                    words = f"in a newer run {declared.measure} is {figure(value)} (n = {n:,})"
                    if check.lot.ended_at >= claim.measured_at:
                        return replace(claim, warning=f"{words}, which was not judged: {check.why_unjudged}")
        return claim

    def _scan(self, table: TableSpec, where: pl.Expr | None) -> pl.LazyFrame:
        rows = self.workspace.table(table).scan()
        if self.only_agent is not None and "agent" in table.columns:
            rows = rows.filter(agent=self.only_agent)
        return rows if where is None else rows.filter(where)

    @cached_property
    def session_ranks(self) -> pl.DataFrame:
        """Each session with its `dated_at`, and its `rank` from the newest."""
        arrivals = pl.DataFrame(
            [(*key, each.last_arrived_at, each.arrival_order) for key, each in self.state.sessions.items()],
            {"agent": pl.String, "session": pl.String, "arrived_at": TIME, "order": pl.Int64},
            orient="row",
        )
        return (
            self.read(SESSIONS.table, [*SESSION_KEY, "ended_at"])
            .join(arrivals, on=SESSION_KEY)
            .with_columns(dated_at=pl.min_horizontal("ended_at", "arrived_at"))
            .sort("dated_at", "order", descending=True)
            .select(*SESSION_KEY, "dated_at")
            .with_row_index("rank")
        )
