"""From the waiting room to receipts: scores, each as a receipt in the session of its episode."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Final

import polars as pl
from msgspec.structs import replace

from glassmind_platform.ingest.batches import Piece
from glassmind_platform.ingest.held import Held, has_a_waiting_room
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.reading.naming import Spellings, folded
from glassmind_platform.receipts.canonical import NotCanonicalError
from glassmind_platform.receipts.receipt import FEEDBACK_SOURCE, TRACE_SOURCE
from glassmind_platform.receipts.stream import Stream
from glassmind_platform.rows import SESSION_KEY
from glassmind_platform.text import plural
from glassmind_platform.traces.scores import Score, news_in
from glassmind_platform.traces.sessions import names_of
from glassmind_platform.traces.waiting import Sought
from glassmind_platform.workspace import Workspace

_PLACE: Final = ["episode", *SESSION_KEY, "source"]
_MOST_WARNINGS: Final = 5


class Feedback:
    """Runs after the rest of the input is in the lake, so that a score may come with its episode."""

    def __init__(self, workspace: Workspace, held: Held) -> None:
        self.repeated = 0
        self.strays = 0
        """Scores from this run's files whose episode has not come."""
        self._workspace, self._held = workspace, held
        self._through_batch = workspace.state.last_batch
        self._joined: list[int] = []
        self._strays: list[tuple[str, str | None, int]] = []
        self._has_looked = False
        self._claimed: dict[tuple[str, str], list[str]] = defaultdict(list)
        for claim in workspace.config.claim:
            self._claimed[claim.agent, folded(claim.metric)].append(claim.metric)

    def pieces(self) -> Iterator[Piece]:
        sought = self._sought() if has_a_waiting_room(self._workspace) else []
        by_session: dict[SessionKey, dict[str, list[Score]]] = defaultdict(lambda: defaultdict(list))
        origins: dict[SessionKey, str] = {}
        for each, places in zip(sought, self._places(sought), strict=True):
            if places:
                self._joined.append(each.row)
            else:
                name = names_of(each.score.episode, self._workspace.redactor)[0]
                self._strays.append((name, each.score.response or None, each.row))
                self.strays += each.origin in self._held.files
            for episode, agent, session in places:
                by_session[agent, session][episode].append(self._as_claimed(agent, each.score))
                origins[agent, session] = each.origin
        if not by_session:
            return
        columns = [*_PLACE, "kind", "seq", "at", "receipt_sha256", "canonical"]
        is_scoring = pl.col("kind").is_in(["outcome", "score"])
        earlier = self._workspace.table(RECEIPTS).read(columns, sessions=by_session, where=is_scoring)
        for (agent, session), rows in earlier.sort(*SESSION_KEY).group_by(SESSION_KEY, maintain_order=True):
            if lines := list(self._receipts(agent, session, by_session[agent, session], rows)):
                yield self._held.piece(origins[agent, session], lines)

    def finish(self) -> None:
        """Once the lake has all the pieces."""
        if self._has_looked:
            self._held.room.finish_scores(self._joined, self._strays, self._through_batch)

    def _as_claimed(self, agent: str, score: Score) -> Score:
        """`Solved` is meant for the claim on `solved`."""
        names = self._claimed.get((agent, folded(score.name)))
        return replace(score, name=names[0]) if names and score.name not in names else score

    def _sought(self) -> list[Sought]:
        """A score whose trace was never sent waits for days, so it is woken only by its episode."""
        after, arrived = self._held.room.sought_through(), []
        if after is not None and after != self._through_batch:
            is_new = (pl.col("batch") > after) & (pl.col("kind") == "outcome")
            arrived = self._workspace.table(RECEIPTS).read(["episode"], where=is_new)["episode"].to_list()
        sought = self._held.room.scores(arrived)
        self._has_looked = bool(sought) or after not in (None, self._through_batch)
        return sought

    def _receipts(
        self, agent: str, session: str, scores: dict[str, list[Score]], rows: pl.DataFrame
    ) -> Iterator[bytes]:
        stream, own = Stream(agent, session, FEEDBACK_SOURCE), rows.filter(source=FEEDBACK_SOURCE).sort("seq")
        if not own.is_empty():
            stream.resume(own["seq"][-1] + 1, own["receipt_sha256"][-1])
        # The newest score stands, so a clock that was set back must not date this one before another.
        at = max([self._workspace.clock(), *rows.filter(kind="score")["at"].drop_nulls().sort().tail(1)])
        texts: dict[str, list[str]] = defaultdict(list)
        in_order = rows.drop_nulls("canonical").sort(pl.col("kind") == "score", "at", "seq", "receipt_sha256")
        for episode, text in in_order.select("episode", "canonical").iter_rows():
            texts[episode].append(text)
        for episode, new in scores.items():
            if not (body := news_in(new, texts[episode])):
                self.repeated += len(new)
                continue
            try:
                yield stream.append("score", body, at=at.isoformat(), episode=episode)[1]
            except NotCanonicalError as error:  # They must not hold up all others for ever.
                self._workspace.watcher.notice(
                    f"warning: {len(new):,} scores of episode {episode} were dropped: {error}. Send fewer."
                )

    def _places(self, sought: Sequence[Sought]) -> Iterator[list[tuple[str, str, str]]]:
        if not sought:
            return
        traces = self._held.room.traces_of({each.score.response for each in sought} - {""})
        ids = [(each.score.episode, traces.get(each.score.response, "")) for each in sought]
        names = {name: names_of(name, self._workspace.redactor) for pair in ids for name in pair if name}
        wanted = pl.Series([name for each in names.values() for name in each], dtype=pl.String)
        rows = self._workspace.table(RECEIPTS).read(
            [*_PLACE, "batch", "at"],
            where=(pl.col("kind") == "outcome") & pl.col("episode").is_in(wanted.implode()),
        )
        found: dict[str, list[tuple[str, str, str, str]]] = defaultdict(list)
        for row in rows.sort("at", "batch", "session").select(_PLACE).iter_rows():
            found[row[0]].append(row)
        misnamed: Counter[tuple[str, str]] = Counter()
        for each, pair in zip(sought, ids, strict=True):
            choices = [[row for name in names.get(one, ()) for row in found.get(name, ())] for one in pair]
            places = next(filter(None, (_meant(each.score, rows) for rows in choices)), [])
            if not places and choices[0] and all(row[1] != each.score.agent for row in choices[0]):
                misnamed[each.score.agent, choices[0][-1][1]] += 1
            yield places
        for (named, owner), count in misnamed.most_common(_MOST_WARNINGS):
            self._workspace.watcher.notice(
                f'warning: {plural(count, "score")} for "{named}" joined nothing, since episodes of those '
                f'names are of "{owner}". If they are meant, post the scores again for that agent.'
            )


def _meant(score: Score, rows: list[tuple[str, str, str, str]]) -> list[tuple[str, str, str]]:
    """A trace's id is its own. An episode's may be used again, and then means the newest."""
    agents = Spellings(row[1] for row in rows)
    fitting = [
        row
        for row in rows
        if (not score.agent or row[1] in (score.agent, agents.of(score.agent)))
        and score.session in ("", row[2])
    ]
    traced = [row for row in fitting if row[3] == TRACE_SOURCE]
    return [row[:3] for row in traced or fitting[-1:]]
