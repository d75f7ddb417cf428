"""The receipt format, version 1: one typed struct for each kind.

Values that the platform only hashes or hands to predicates stay `Raw`. Decoded from a canonical
text, a `Raw` is itself canonical, so its SHA-256 is the value's digest. An absent one is empty.
The bodies of `decision`, `attestation`, `reflection` and `projection` are not typed here: a
malformed one is scored by the reflective plane, and must not cost its turn a receipt.
"""

from datetime import datetime
from typing import Annotated, Any, Final, Literal

from msgspec import Meta, Raw, Struct

ABSENT: Final = Raw()
MAX_LINE_BYTES: Final = 16 * 1024 * 1024
MAX_CANONICAL_BYTES: Final = 5 * MAX_LINE_BYTES
"""A line can grow in its RFC 8785 form, which spells `1e20` with 21 digits."""
PPM: Final = 1_000_000

IMPORT_SOURCE_PREFIX: Final = "import:"
"""A stream whose source begins so was read from a foreign file."""
TRACE_SOURCE: Final = f"{IMPORT_SOURCE_PREFIX}otel"
FEEDBACK_SOURCE: Final = "glassmind:feedback"
"""The stream in which the platform adds `score` receipts to a session."""

ENDED_WITHOUT_ERROR: Final = "ended_without_error"
TOOL_ERROR_RATE: Final = "tool_error_rate"
MODEL_ERROR_RATE: Final = "model_error_rate"
SUBAGENT_ERROR_RATE: Final = "subagent_error_rate"
CONVERSATION_TAG: Final = "conversation"
COUNT_TAGS: Final = ("spans", "tool_calls", "model_calls", "error_spans")
"""What a trace's outcome calls these, which bear on how it is judged."""

ASSERTIONS_TAG: Final = "assertions_sha256"
"""A digest of a test's own assertions, which is no slice. In a verifier, it covers those of all tests."""

ABSTENTION: Final = "abstention"
"""How an episode ended whose last turn abstains."""

GATE_AGENT: Final = "glassmind-gate"
"""The agent under whose name the gate records its refusals."""

_HEX_DIGEST: Final = "^[0-9a-f]{64}$"
Digest = Annotated[str, Meta(pattern=_HEX_DIGEST, max_length=64)]
CitedId = Annotated[str, Meta(min_length=64, max_length=64, extra_json_schema={"pattern": _HEX_DIGEST})]
"""A digest that most receipts have. `parse_lines` checks the digits of many at once, which is far quicker."""
Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0, le=2**53 - 1)]
Tags = dict[str, Any] | list[str]
ProgramDecision = Literal["continue", "cancel", "rebind", "revise", "abstain", "stop"]
OutcomeStatus = Literal["scored", "errored", "skipped"]
WorldModelVerdict = Literal["supported", "contradicted", "inconclusive", "parse_failure", "not_evaluated"]
GoalVerdict = Literal["progress", "neutral", "regress", "unknown"]
TerminalVerdict = Literal["satisfied", "unsatisfied", "unknown"]


class Suite(Struct):
    name: Name


class SessionOpenBody(Struct, gc=False):
    profile: Raw
    suite: Suite
    producers: dict[str, Name]
    tags: Tags | None = None
    conditions: dict[str, Any] | None = None
    modes: dict[str, Any] | None = None
    verifier: Raw = ABSENT


class EpisodeOpenBody(Struct, gc=False):
    tags: Tags | None = None
    """They stand for the episode's until its outcome comes."""


class PredictedOutcome(Struct):
    when: Any
    ppm: Annotated[int, Meta(ge=0, le=PPM)]


class ForecastBody(Struct, gc=False):
    observation: Raw = ABSENT
    observation_sha256: Digest | None = None
    selected_candidate: Raw = ABSENT
    selected_candidate_sha256: Digest | None = None
    semantic_state: Raw = ABSENT
    semantic_state_sha256: Digest | None = None
    belief_before: Raw = ABSENT
    belief_before_sha256: Digest | None = None
    goal_hypothesis: Raw = ABSENT
    goal_hypothesis_sha256: Digest | None = None
    mechanism_hypothesis: Raw = ABSENT
    mechanism_hypothesis_sha256: Digest | None = None
    reason_code: Raw = ABSENT
    option_id: str | None = None
    expected_effect: Raw = ABSENT
    falsifier: Raw = ABSENT
    expected_progress_predicate: Raw = ABSENT
    regress_predicate: Raw = ABSENT
    success_predicate: Raw = ABSENT
    predicted_outcomes_ppm: list[PredictedOutcome] | None = None


class AdmissionBody(Struct, gc=False):
    commitment_sha256: CitedId
    nonce_sha256: Digest
    action_schema: Raw = ABSENT
    action_schema_sha256: Digest | None = None


class ActionBody(Struct, gc=False):
    requested_action: Raw = ABSENT
    requested_action_sha256: Digest | None = None
    commitment_sha256: CitedId | None = None
    accepted_action: Raw = ABSENT
    accepted_action_sha256: Digest | None = None
    runtime_accepted: bool | None = None
    sdk_call_id: Raw = ABSENT
    motor_admission_nonce_sha256: Digest | None = None
    critic_attestation_sha256: Digest | None = None
    option_id: str | None = None


class ReportedVerdicts(Struct):
    dynamics: WorldModelVerdict | None = None
    goal: GoalVerdict | None = None
    terminal: TerminalVerdict | None = None


class AfterstateBody(Struct, gc=False):
    action_sha256: CitedId
    sealed_afterstate: Raw = ABSENT
    sealed_afterstate_sha256: Digest | None = None
    semantic_delta: Raw = ABSENT
    semantic_delta_sha256: Digest | None = None
    verdicts: ReportedVerdicts | None = None


class RevisionBody(Struct, gc=False):
    program_decision: ProgramDecision
    afterstate_sha256: CitedId | None = None
    belief_before: Raw = ABSENT
    belief_before_sha256: Digest | None = None
    belief_after: Raw = ABSENT
    belief_after_sha256: Digest | None = None
    hypothesis_changes: Raw = ABSENT
    posterior_deltas_ppm: Raw = ABSENT
    memory_candidate: Raw = ABSENT


class OutcomeBody(Struct, gc=False):
    scores: dict[str, float | None]
    status: OutcomeStatus | None = None
    tags: Tags | None = None
    n: Annotated[int, Meta(ge=1, le=10**9)] | None = None


class ScoreBody(Struct, gc=False):
    scores: dict[str, float | None]
    parts: dict[str, dict[str, tuple[int, float | None]]] | None = None
    """For each score, the evaluations that it rests on: by span, each with its time in microseconds."""


class SessionCloseBody(Struct, gc=False):
    partial: bool | None = None
    """The run was cancelled or cut short, so its evidence is thin."""


class DreamBody(Struct, gc=False):
    epistemic_status: Literal["imagined_only"]
    causal_evidence: bool


class Signature(Struct, frozen=True):
    key: str
    ed25519: str


class Receipt(Struct, tag_field="kind", kw_only=True, gc=False):
    v: Literal[1]
    agent: Name
    session: Name
    source: Name
    seq: Count
    prev: CitedId | None
    at: Annotated[datetime, Meta(tz=True)] | None


class TurnReceipt(Receipt, kw_only=True):
    episode: str
    turn: Count


class SessionOpen(Receipt, tag="session_open", kw_only=True):
    body: SessionOpenBody


class EpisodeOpen(Receipt, tag="episode_open", kw_only=True):
    episode: str
    body: EpisodeOpenBody


class Forecast(TurnReceipt, tag="forecast", kw_only=True):
    body: ForecastBody


class Admission(TurnReceipt, tag="admission", kw_only=True):
    body: AdmissionBody


class Action(TurnReceipt, tag="action", kw_only=True):
    body: ActionBody


class Afterstate(TurnReceipt, tag="afterstate", kw_only=True):
    body: AfterstateBody


class Revision(TurnReceipt, tag="revision", kw_only=True):
    body: RevisionBody


class Decision(TurnReceipt, tag="decision", kw_only=True):
    body: dict[str, Any]


class Attestation(TurnReceipt, tag="attestation", kw_only=True):
    body: dict[str, Any]


class Reflection(TurnReceipt, tag="reflection", kw_only=True):
    body: dict[str, Any]


class Projection(Receipt, tag="projection", kw_only=True):
    body: dict[str, Any]
    episode: str | None = None
    turn: Count | None = None


class Dream(Receipt, tag="dream", kw_only=True):
    body: DreamBody
    episode: str | None = None
    turn: Count | None = None


class Outcome(Receipt, tag="outcome", kw_only=True):
    episode: str
    body: OutcomeBody


class Score(Receipt, tag="score", kw_only=True):
    episode: str
    body: ScoreBody


class SessionClose(Receipt, tag="session_close", kw_only=True):
    body: SessionCloseBody


AnyReceipt = (
    SessionOpen
    | EpisodeOpen
    | Forecast
    | Admission
    | Action
    | Afterstate
    | Revision
    | Decision
    | Attestation
    | Reflection
    | Projection
    | Dream
    | Outcome
    | Score
    | SessionClose
)

REQUIRED_VALUES: Final = {
    "forecast": ("observation", "selected_candidate"),
    "action": ("requested_action",),
    "afterstate": ("sealed_afterstate",),
}
"""Fields that must come as the value, as its digest in `<field>_sha256`, or as both."""

DIGESTIBLE_FIELDS: Final = {
    "observation": ("observation",),
    "action": ("selected_candidate", "requested_action", "accepted_action", "option_candidate"),
    "afterstate": ("sealed_afterstate",),
    "state": ("semantic_state",),
    "belief": ("belief_before", "belief_after"),
    "goal": ("goal_hypothesis",),
    "mechanism": ("mechanism_hypothesis",),
    "delta": ("semantic_delta",),
}
"""The fields that may be sent as a digest alone, by the name that `private=` knows them under."""

PRIVATE_CANDIDATE: Final = "$private_sha256"
"""The one field of an object that stands for a private action in a decision's lists."""

PREDICATE_FIELDS: Final = (
    "expected_effect",
    "falsifier",
    "expected_progress_predicate",
    "regress_predicate",
    "success_predicate",
)
