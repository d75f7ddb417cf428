"""Keeping claims blind to erasure. No files, no clock.

The views can no longer read an erased outcome or forecast, and show it as missing. A claim that
believed them would improve whenever a failure was erased. So an erasure logs the numbers of each
episode that it changes, and claims go on reading those. Names that may be content become digests.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from glassmind_platform.audit import events as ev
from glassmind_platform.claims.claim import Claim, as_choices
from glassmind_platform.receipts.canonical import canonical_json, digest, load_canonical

Row = dict[str, Any]
HiddenTags = dict[str, list[str]]


@dataclass
class Remnant:
    """What the erasures in one session kept. The earliest saw the most, so it stands."""

    episodes: dict[str, ev.KeptEpisode] = field(default_factory=dict)
    tags: HiddenTags | None = None
    partial: bool = False


def remnant_of(erasures: Iterable[ev.ReceiptsErased]) -> Remnant:
    remnant = Remnant()
    for erasure in erasures:
        remnant.episodes = {each.episode: each for each in erasure.episodes} | remnant.episodes
        remnant.tags = remnant.tags or erasure.tags
        remnant.partial |= erasure.partial
    return remnant


def changed_episodes(before: Sequence[Row], after: Sequence[Row]) -> tuple[ev.KeptEpisode, ...]:
    """Both hold the same episodes of one session, in the same order."""
    pairs = ((_kept(old), _kept(new)) for old, new in zip(before, after, strict=True))
    return tuple(old for old, new in pairs if old != new)


def hide_tags(text: str | None) -> HiddenTags | None:
    return None if text is None else _hidden(load_canonical(text))


def as_before_erasure(
    claim: Claim,
    episodes: Sequence[Row],
    session_tags: str | None,
    remnant: Remnant,
    slices: Iterable[Mapping[str, Any]] = (),
) -> tuple[list[Row], str | None]:
    """The episodes and the session's tags. Only the words of the claim and `slices` are told from digests."""
    words = [
        claim.metric,
        True,
        *(
            word
            for where in (claim.where, *slices)
            for name in where
            for word in (name, *as_choices(where[name]))
        ),
    ]
    known = {digest(word): word for word in words}

    def tags(hidden: HiddenTags | None) -> str | None:
        if hidden is None:
            return None
        shown = {name: [known.get(each, each) for each in values] for name, values in hidden.items()}
        single = {
            known.get(name, name): values[0] if len(values) == 1 else values for name, values in shown.items()
        }
        return canonical_json(single).decode()

    def restored(kept: ev.KeptEpisode) -> Row:
        scores = [{"metric": known.get(metric), "value": value} for metric, value in kept.scores.items()]
        return {"status": kept.status, "units": kept.units, "scores": scores, "tags": tags(kept.tags)}

    rows = [
        row | restored(kept) if (kept := remnant.episodes.get(row["episode"])) else row for row in episodes
    ]
    return rows, session_tags or tags(remnant.tags)


def _kept(row: Row) -> ev.KeptEpisode:
    return ev.KeptEpisode(
        episode=row["episode"],
        status=row["status"],
        units=row["units"],
        scores={digest(score["metric"]): score["value"] for score in row["scores"]},
        tags=hide_tags(row["tags"]),
    )


def _hidden(tags: Mapping[str, Any]) -> HiddenTags:
    return {digest(name): [digest(each) for each in as_choices(value)] for name, value in tags.items()}
