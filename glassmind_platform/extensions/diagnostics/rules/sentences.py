"""Six sentences for a turn, made by template from its packet. They add no fact, and cite their sources."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from glassmind_platform.extensions.diagnostics.rules.record import TurnRecord
from glassmind_platform.receipts.links import OPTIONAL_FIELDS
from glassmind_platform.receipts.predicate_text import describe_observed, describe_predicate, describe_value
from glassmind_platform.receipts.receipt import PPM
from glassmind_platform.turns.adaptations import belief_changes

_MOST_OUTCOMES: Final = 4
_WORLD: Final = {
    "supported": "My forecast held",
    "contradicted": "My forecast was contradicted",
    "inconclusive": "That does not settle my forecast",
    "parse_failure": "My forecast could not be read against it",
    "not_evaluated": "No forecast was judged",
}
_GOAL: Final = {
    "progress": "the goal came nearer",
    "neutral": "the goal came no nearer",
    "regress": "I lost ground",
}
_DECISIONS: Final = {
    "continue": "I revise nothing in my plan",
    "cancel": "I revise my plan: I cancel it",
    "rebind": "I revise my plan: I bind it anew",
    "revise": "I revise my plan",
    "abstain": "I revise my plan: I abstain",
    "stop": "I revise my plan: I stop",
}


@dataclass(frozen=True)
class Sentence:
    topic: str
    text: str
    fields: list[str]
    """Columns of the packet and its verdicts, and fields of its receipts as `kind.field`."""
    receipts: list[str]


class _Citing:
    """Reads a record, and remembers what it was asked for, so that no sentence can leave a source out."""

    def __init__(self, record: TurnRecord) -> None:
        self.record = record
        self.fields: dict[str, None] = {}
        self.receipts: dict[str, None] = {}

    def column(self, name: str) -> str:
        self.fields[name] = None
        return str(self.record.packet[name])

    def has(self, kind: str, field: str, *, even_null: bool = False) -> bool:
        body = self.record.body(kind)
        for name in (field, f"{field}_sha256"):
            if body.get(name) is not None or (even_null and name in body):
                self.fields[f"{kind}.{name}"] = self.receipts[self.record.receipts[kind].id] = None
                return True
        return False

    def value(self, kind: str, field: str) -> str:
        body = self.record.body(kind)
        self.has(kind, field, even_null=True)
        if field in body or f"{field}_sha256" not in body:
            return describe_value(body.get(field))
        return f"a private value (digest {body[f'{field}_sha256']!s:.12})"

    def absence(self, kind: str) -> str | None:
        """Why there is nothing to read from a receipt of this kind, if there is not."""
        said = self.record.receipts.get(kind)
        if said is not None and said.body is not None:
            return None
        presence = self.column(f"{kind}_presence")
        if said is not None:
            self.receipts[said.id] = None
            return f"my {kind} was erased"
        return f"no {kind} applies" if presence == "not_applicable" else f"no {kind} was observed"


def tell_turn(record: TurnRecord) -> list[Sentence]:
    sentences = []
    for topic, template in _TEMPLATES.items():
        cite = _Citing(record)
        sentences.append(Sentence(topic, f"{template(cite)}.", list(cite.fields), list(cite.receipts)))
    return sentences


def _expect(cite: _Citing) -> str:
    if absence := cite.absence("forecast"):
        return f"I expect nothing on record: {absence}"
    forecast, parts = cite.record.body("forecast"), []
    if cite.has("forecast", "expected_effect"):
        parts.append(describe_predicate(forecast.get("expected_effect")))
    if cite.has("forecast", "falsifier"):
        parts.append(f"to be wrong if {describe_predicate(forecast.get('falsifier'))}")
    if cite.has("forecast", "predicted_outcomes_ppm") and (
        outcomes := forecast.get("predicted_outcomes_ppm")
    ):
        odds = [f"{each['ppm'] / PPM:.0%} on {describe_predicate(each['when'])}" for each in outcomes]
        more = [f"{len(odds) - _MOST_OUTCOMES} more"] * (len(odds) > _MOST_OUTCOMES)
        parts.append(f"odds of {', '.join(odds[:_MOST_OUTCOMES] + more)}")
    if not parts:
        cite.column("expected_effect_presence")
        cite.has("forecast", "selected_candidate", even_null=True)
        return "I expect nothing in particular: my forecast makes no prediction"
    return f"I expect {'; '.join(parts)}"


def _choose(cite: _Citing) -> str:
    if absence := cite.absence("forecast"):
        return f"I choose nothing on record: {absence}"
    text = f"I choose {cite.value('forecast', 'selected_candidate')}"
    if cite.has("forecast", "option_id"):
        text += f" as a step of option {cite.value('forecast', 'option_id')}"
    if cite.has("forecast", "reason_code"):
        text += f", for the reason {cite.value('forecast', 'reason_code')}"
    ranking, accepted = (
        cite.record.body("decision").get("ranking"),
        cite.record.body("attestation").get("accepted"),
    )
    if isinstance(ranking, list):
        text += f"; my planner ranked {cite.value('decision', 'ranking')}"
    if isinstance(accepted, bool) and cite.has("attestation", "accepted"):
        text += f"; my critic {'accepted' if accepted else 'refused'} it"
    return text


def _do(cite: _Citing) -> str:
    if absence := cite.absence("action"):
        return f"I do nothing on record: {absence}"
    requested = cite.value("action", "requested_action")
    if not cite.record.packet["runtime_accepted"]:
        cite.column("runtime_accepted")
        return f"I do nothing: I request {requested}, and the runtime refuses"
    text = f"I do {requested}"
    if cite.record.packet["action_altered"]:
        text = (
            f"I do {cite.value('action', 'accepted_action')}, which the runtime took in place of {requested}"
        )
    if cite.has("admission", "nonce_sha256"):
        text += f", with an admission on record ({cite.column('assurance')})"
    return text


def _observe(cite: _Citing) -> str:
    if absence := cite.absence("afterstate"):
        return f"I observe nothing on record: {absence}"
    record, seen = cite.record, cite.value("afterstate", "sealed_afterstate")
    predicates = [
        record.body("forecast").get(name)
        for name in ("expected_effect", "falsifier")
        if cite.has("forecast", name)
    ]
    if seen.endswith("…") and "after" in record.states:
        # A long state would hide the very part that the forecast was about.
        seen = f"that {parts}" if (parts := describe_observed({"all": predicates}, record.states)) else seen
    findings = [_WORLD[cite.column("world_model_verdict")], _GOAL.get(cite.column("goal_verdict"))]
    if cite.column("terminal_verdict") == "satisfied":
        findings.append("the goal is reached")
    if "reported" in (record.packet[f"{axis}_basis"] for axis in ("world_model", "goal", "terminal")):
        cite.has("afterstate", "verdicts")
        findings.append("some of this is only as reported")
    return f"I observe {seen}. {'; '.join(filter(None, findings))}"


def _revise(cite: _Citing) -> str:
    if absence := cite.absence("revision"):
        return f"I revise nothing on record: {absence}"
    revision = cite.record.body("revision")
    cite.has("revision", "program_decision")
    text = _DECISIONS[revision["program_decision"]]
    if belief_changes(revision, cite.record.body("forecast")):
        if not cite.has("revision", "belief_before"):
            cite.has("forecast", "belief_before")
        if cite.has("revision", "belief_after"):
            return f"{text}; my belief becomes {cite.value('revision', 'belief_after')}"
        changes = "hypothesis_changes" if revision.get("hypothesis_changes") else "posterior_deltas_ppm"
        return f"{text}; my hypotheses change by {cite.value('revision', changes)}"
    return f"{text}; it shows no change of belief"


def _not_observed(cite: _Citing) -> str:
    packet = cite.record.packet
    cite.fields |= dict.fromkeys(["missing", "missing_producers", "conflicts"])
    cite.receipts |= dict.fromkeys(said.id for said in cite.record.receipts.values())
    lost = [
        f"{kind} (from {producer})"
        for kind, producer in zip(packet["missing"], packet["missing_producers"], strict=True)
    ]
    unstated = [
        field
        for field, kind in OPTIONAL_FIELDS.items()
        if kind in cite.record.receipts and packet[f"{field}_presence"] == "not_observed"
    ]
    cite.fields |= dict.fromkeys(f"{field}_presence" for field in unstated)
    text = f"I did not observe {', '.join(lost)}" if lost else "I did not miss any receipt"
    if unstated:
        named = ", ".join(unstated) if len(unstated) <= 3 else f"{len(unstated)} optional fields"
        text += f"; I left {named} unstated"
    text += f". My record is {cite.column('observation_integrity').replace('_', ' ')}"
    return text + (
        f" ({', '.join(packet['conflicts'])}), and is evidence for nothing" if packet["conflicts"] else ""
    )


_TEMPLATES: Final[dict[str, Callable[[_Citing], str]]] = {
    "expect": _expect,
    "choose": _choose,
    "do": _do,
    "observe": _observe,
    "revise": _revise,
    "not_observed": _not_observed,
}
