"""Did the agent's own plans lead to its actions? The seven links, over all of its sessions."""

from dataclasses import dataclass
from typing import Final

import polars as pl

from glassmind_platform.report.scope import Capped, Scope, capped, for_each_agent
from glassmind_platform.report.sections.record import Share
from glassmind_platform.turns.decision_graph import LINKS, MODES
from glassmind_platform.views.evidence import DECISION_GRAPH

_MOST_MODE_VALUES: Final = 3
_WORDS: Final = {
    "option_synthesized": "The agent had a plan",
    "candidates_changed": "The plan changed which actions it considered",
    "ranking_changed": "The plan changed how it ranked them",
    "planner_selected": "Its planner chose the plan's action",
    "critic_accepted": "Its critic approved that same plan",
    "executor_ran": "That action was carried out unaltered",
    "afterstate_sealed": "The result was recorded",
}
_LOOKS: Final = {
    "true": ("good", "yes"),
    "false": ("doubt", "no"),
    "not_observed": ("absent", "not observed"),
}


@dataclass(frozen=True)
class Attribution:
    agent: str
    turns: int
    with_option: int
    complete: int
    links: list[tuple[str, list[Share]]]
    """The first counts all turns, and the others those with an option."""
    modes: dict[str, Capped[str]]


def gather(scope: Scope) -> Capped[Attribution] | None:
    # A turn that only stops has nothing to attribute, and would read as a gap in the record.
    is_idle = (pl.col("afterstate_sealed") == "false") & (pl.col("option_synthesized") != "true")
    counts = scope.count(DECISION_GRAPH.table, ["agent", *LINKS, "complete_attribution", *MODES], ~is_idle)
    agents = sorted(set(counts["agent"]))
    return for_each_agent(agents, lambda agent: _attribution(agent, counts.filter(agent=agent)))


def _attribution(agent: str, counts: pl.DataFrame) -> Attribution:
    planned = counts.filter(option_synthesized="true")
    stated = {name: sorted(set(counts[name]) - {"not_observed"}) for name in MODES}
    return Attribution(
        agent,
        turns=_total(counts),
        with_option=_total(planned),
        complete=_total(counts.filter("complete_attribution")),
        links=[
            (_WORDS[link], _shares(counts if link == "option_synthesized" else planned, link))
            for link in LINKS
        ],
        modes={name: capped(values, _MOST_MODE_VALUES) for name, values in stated.items() if values},
    )


def _shares(counts: pl.DataFrame, link: str) -> list[Share]:
    shares = (Share(*look, _total(counts.filter(pl.col(link) == word))) for word, look in _LOOKS.items())
    return [share for share in shares if share.count]


def _total(counts: pl.DataFrame) -> int:
    return int(counts["count"].sum())
