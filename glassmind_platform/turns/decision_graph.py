"""The DecisionGraph: did an option change what the agent did?

Seven links lead from an option to an afterstate. Each is joined by ids and digests, never by time.
Inside this module a link that was not observed is None.
"""

from typing import Any, Final

import polars as pl

from glassmind_platform.receipts.canonical import digest
from glassmind_platform.receipts.predicate_text import describe_value
from glassmind_platform.receipts.predicates import json_equal
from glassmind_platform.receipts.receipt import PRIVATE_CANDIDATE
from glassmind_platform.rows import EPISODE_KEY, SESSION_KEY, TURN_KEY
from glassmind_platform.turns.bodies import Body, body_of, object_of, with_texts

DECIDING_KINDS: Final = ("decision", "attestation")
LINKS: Final = {
    "option_synthesized": "an option was synthesized",
    "candidates_changed": "it changed the set of candidates",
    "ranking_changed": "it changed the ranking",
    "planner_selected": "the planner selected it",
    "critic_accepted": "the critic accepted the same option",
    "executor_ran": "the executor ran its action",
    "afterstate_sealed": "a sealed afterstate followed",
}
MODES: Final = ("decision_graph_mode", "option_planner_mode", "execution_owner", "observer_motor_authority")

GRAPH_INPUT_COLUMNS: Final = [
    *TURN_KEY,
    *(f"{kind}_sha256" for kind in ("forecast", "action", *DECIDING_KINDS)),
    *("observation_integrity", "action_presence", "afterstate_presence"),
    *("option_id", "runtime_accepted", "action_altered"),
]
GRAPH_COLUMNS: Final[dict[str, Any]] = {
    **dict.fromkeys(EPISODE_KEY, pl.String),
    "turn": pl.Int64,
    "option_id": pl.String,
    **dict.fromkeys(LINKS, pl.String),
    "complete_attribution": pl.Boolean,
    "ranking_key": pl.Int64,
    "trace_id": pl.String,
    "selected_spans": pl.List(pl.String),
    "abandoned_spans": pl.List(pl.String),
    "blocked_out_of_scope": pl.List(pl.String),
    **dict.fromkeys(MODES, pl.String),
    "problems": pl.List(pl.String),
}

_WORDS: Final = {True: "true", False: "false", None: "not_observed"}
_DECISION_FIELDS: Final[dict[str, type]] = {
    "ranking": list,
    "ranking_without_option": list,
    "option_id": str,
    "option_candidate_sha256": str,
    "trace": dict,
    "blocked": list,
    "scope": dict,
}
_ATTESTATION_FIELDS: Final = {"accepted": bool, "option_id": str, "commitment_sha256": str}
_TYPE_NAMES: Final = {list: "a list", str: "a string", dict: "an object", bool: "true or false"}


def attribute_turns(
    packets: pl.DataFrame, texts: pl.DataFrame, choices: pl.DataFrame, sessions: pl.DataFrame
) -> pl.DataFrame:
    """`texts` holds the decisions and attestations, and `choices` each forecast's and action's digest."""
    turns = with_texts(packets, texts, *DECIDING_KINDS)
    rivals = _rivals(texts)
    for kind in ("forecast", "action"):
        choice = choices.rename({"receipt_sha256": f"{kind}_sha256", "choice_sha256": f"{kind}_choice"})
        turns = turns.join(choice, on=f"{kind}_sha256", how="left", maintain_order="left")
    contexts = {
        (agent, session): (_mode_words(object_of(modes)), {"suite": suite} | object_of(conditions))
        for agent, session, suite, modes, conditions in sessions.select(
            *SESSION_KEY, "suite", "modes", "conditions"
        ).iter_rows()
    }
    rows = [
        _row(turn, rivals, *contexts[turn["agent"], turn["session"]]) for turn in turns.iter_rows(named=True)
    ]
    return pl.DataFrame(rows, GRAPH_COLUMNS)


def read_trace(decision: Body, problems: list[str]) -> tuple[str | None, list[str], list[str]]:
    """The planner's trace id, and the spans of the branches that it selected and abandoned."""
    trace = decision["trace"] if isinstance(decision.get("trace"), dict) else {}
    return (
        next(iter(_ids(trace, problems, "trace_id")), None),
        _ids(trace, problems, "selected_span_ids", "selected"),
        _ids(trace, problems, "abandoned_span_ids", "abandoned"),
    )


def _rivals(texts: pl.DataFrame) -> dict[str, int]:
    """For each receipt whose turn has others of its kind that say otherwise, how many versions there are."""
    repeated = texts.drop_nulls("canonical").filter(pl.len().over(*TURN_KEY, "kind") > 1)
    bodies = pl.Series([digest(body_of(each)) for each in repeated["canonical"]], dtype=pl.String)
    versions = repeated.with_columns(body=bodies).select(
        "receipt_sha256", count=pl.col("body").n_unique().over(*TURN_KEY, "kind")
    )
    return dict(versions.filter(pl.col("count") > 1).iter_rows())


def _row(turn: Body, rivals: dict[str, int], modes: dict[str, str], session_scope: Body) -> Body:
    problems: list[str] = []

    def said(kind: str) -> Body | None:
        # The packet names the one with the lowest id, so believing it would leave the link to chance.
        if count := rivals.get(turn[f"{kind}_sha256"]):
            problems.append(f"{kind}: the turn has {count} that differ")
            return None
        return body_of(turn[kind])

    decision = _well_typed("decision", said("decision"), _DECISION_FIELDS, "ranking", problems)
    attestation = _well_typed("attestation", said("attestation"), _ATTESTATION_FIELDS, "accepted", problems)
    planned = decision or {}
    ranking = _digests(planned.get("ranking"))
    sealed = {"observed": True, "not_applicable": False}.get(turn["afterstate_presence"])
    links = [*_option_links(turn, decision, ranking, attestation), sealed]
    trace_id, selected, abandoned = read_trace(planned, problems)
    return {
        **{key: turn[key] for key in TURN_KEY},
        "option_id": planned.get("option_id"),
        **{name: _WORDS[link] for name, link in zip(LINKS, links, strict=True)},
        "complete_attribution": all(links) and turn["observation_integrity"] != "inconsistent",
        "ranking_key": None if ranking is None else int(digest(ranking)[:15], 16),
        "trace_id": trace_id,
        "selected_spans": selected,
        "abandoned_spans": abandoned,
        "blocked_out_of_scope": _blocked_out_of_scope(planned, session_scope, problems),
        **modes,
        "problems": problems,
    }


def _option_links(
    turn: Body, decision: Body | None, ranking: list[str] | None, attestation: Body | None
) -> list[bool | None]:
    """The first six links."""
    if decision is None:
        return [None] * 6
    option = decision.get("option_id")
    if option is None:
        return [False] * 6
    without = _digests(decision.get("ranking_without_option"))
    candidate = (
        digest(decision["option_candidate"])
        if "option_candidate" in decision
        else decision.get("option_candidate_sha256")
    )
    comparable = ranking is not None and without is not None
    return [
        True,
        set(ranking or ()) != set(without or ()) if comparable else None,
        ranking != without if comparable else None,
        None
        if candidate is None or ranking is None
        else ranking[:1] == [candidate] and turn["forecast_choice"] in (None, candidate),
        _critic_accepted(turn, option, attestation),
        _executor_ran(turn, option, candidate),
    ]


def _critic_accepted(turn: Body, option: str, attestation: Body | None) -> bool | None:
    if attestation is None:
        return None
    if not attestation["accepted"] or attestation.get("option_id") != option:
        return False
    cited, forecast = attestation.get("commitment_sha256"), turn["forecast_sha256"]
    return None if cited is None or forecast is None else bool(cited == forecast)


def _executor_ran(turn: Body, option: str, candidate: str | None) -> bool | None:
    if turn["action_presence"] != "observed":
        return False if turn["action_presence"] == "not_applicable" else None
    if not turn["runtime_accepted"] or turn["action_altered"] or turn["option_id"] not in (None, option):
        return False
    return None if candidate is None else bool(turn["action_choice"] == candidate)


def _blocked_out_of_scope(decision: Body, session_scope: Body, problems: list[str]) -> list[str]:
    """A scope's key that the turn does not state is not known to differ."""
    here, found = session_scope | (decision.get("scope") or {}), []
    for number, block in enumerate(decision.get("blocked") or (), start=1):
        if (
            not isinstance(block, dict)
            or "candidate" not in block
            or type(block.get("learned_in")) is not dict
        ):
            problems.append(f"decision: entry {number} of blocked lacks candidate or the object learned_in")
            continue
        differences = [
            f"{key} was {describe_value(then, 60)} and is {describe_value(here[key], 60)}"
            for key, then in block["learned_in"].items()
            if here.get(key) is not None and not json_equal(here[key], then)
        ]
        if differences:
            candidate = describe_value(block["candidate"], 60)
            found.append(f"a remembered failure blocks {candidate}, though {', '.join(differences)}")
    return found


def _well_typed(
    kind: str, body: Body | None, types: dict[str, type], required: str, problems: list[str]
) -> Body | None:
    """A malformed body is named, and then counts as not observed."""
    if body is None:
        return None
    faults = [
        f"{kind}: {field} must be {_TYPE_NAMES[wanted]}"
        for field, wanted in types.items()
        if type(body.get(field)) is not wanted and (field == required or body.get(field) is not None)
    ]
    problems += faults
    return None if faults else body


def _digests(candidates: list[Any] | None) -> list[str] | None:
    return None if candidates is None else [_digest_of(each) for each in candidates]


def _digest_of(candidate: Any) -> str:
    given = candidate.get(PRIVATE_CANDIDATE) if isinstance(candidate, dict) else None
    return given if isinstance(given, str) else digest(candidate)


def _ids(trace: Body, problems: list[str], *names: str) -> list[str]:
    given: Any = next((trace[name] for name in names if trace.get(name) is not None), [])
    ids = given if isinstance(given, list) else [given]
    if all(isinstance(each, str) for each in ids):
        return ids
    problems.append(f"decision: trace.{names[0]} must hold only strings")
    return []


def _mode_words(modes: Body) -> dict[str, str]:
    stated = {name: modes[name] for name in MODES if modes.get(name) is not None}
    words = {name: mode if isinstance(mode, str) else describe_value(mode) for name, mode in stated.items()}
    return dict.fromkeys(MODES, "not_observed") | words
