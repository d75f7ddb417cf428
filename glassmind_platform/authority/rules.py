"""Every decision to admit or refuse. No clock, file, socket or randomness.

1. Expectation precedes action: a turn's first forecast is sealed, and no other is ever admitted.
2. Observation is not authority: an observer may ask for nothing.
3. One admission, one action: it is spent once, and only on exactly what it was bound to.
4. The body is the witness: an enforcing gate lets nobody else run the action, and runs it only from
   the state that the forecast saw.

Each function returns the refusal, or None to allow.
"""

from hmac import compare_digest
from typing import Final, NamedTuple

from glassmind_platform.receipts.receipt import GATE_AGENT
from glassmind_platform.recorder.gate_wire import Binding, Mode, Refusal, RefusalCode, Role


class SessionRecord(NamedTuple):
    number: int
    agent: str
    name: str
    source: str
    mode: Mode
    private: tuple[str, ...]
    is_closed: bool


class Admission(NamedTuple):
    binding: Binding
    forecast_sha256: str
    nonce: str
    is_spent: bool


_BOUND: Final[dict[str, tuple[RefusalCode, str]]] = {
    "source": ("wrong_source", "source"),
    "observation_sha256": ("wrong_observation", "observation"),
    "candidate_sha256": ("wrong_candidate", "action"),
    "action_schema_sha256": ("wrong_action_schema", "action schema"),
}


def role_of(token: str, tokens: dict[Role, str]) -> Role | None:
    offered = token.encode()
    return next((role for role, each in tokens.items() if compare_digest(offered, each.encode())), None)


def judge_caller(role: Role) -> Refusal | None:
    if role != "actor":  # Rule 2.
        return Refusal("observer", "an observer's token admits nothing.\nTo act, use the actor's token.")
    return None


def judge_opening(agent: str, earlier: SessionRecord | None) -> Refusal | None:
    """A name is good once, or a closed session's turns could be played again."""
    if agent == GATE_AGENT:
        return Refusal(
            "session_exists", f"the agent {GATE_AGENT!r} is the gate itself.\nChoose another name."
        )
    if earlier is not None:
        return Refusal(
            "session_exists",
            f"it has already seen session {earlier.name!r}.\nChoose another name, or leave session= out.",
        )
    return None


def judge_session(session: SessionRecord | None, mode: Mode) -> Refusal | None:
    if session is None or session.agent == GATE_AGENT:
        return Refusal("unknown_session", "that session was not opened here.\nMake a new Recorder.")
    if session.is_closed:
        return Refusal("session_closed", f"session {session.name!r} is closed.\nMake a new Recorder.")
    if session.mode != mode:
        return Refusal(
            "wrong_mode",
            f"session {session.name!r} began while the gate was {session.mode}, and now it is {mode}.\n"
            "Make a new Recorder.",
        )
    return None


def judge_forecast(
    session: SessionRecord, binding: Binding, forecast_sha256: str, earlier: Admission | None
) -> Refusal | None:
    """The sealed forecast may come again until it is spent: its first reply may have been lost."""
    if binding.source != session.source:
        return Refusal(
            "wrong_source",
            f"the forecast for {_turn(binding)} comes from {binding.source!r}.\n"
            f"In this session only {session.source!r} may choose actions.",
        )
    if earlier is None:
        return None
    if earlier.forecast_sha256 != forecast_sha256:  # Rule 1.
        when = "has already acted on" if earlier.is_spent else "already has"
        return Refusal("second_forecast", f"{_turn(binding)} {when} a sealed forecast.\nForecast a new turn.")
    return _judge_use(earlier, binding)


def judge_spend(admission: Admission | None, claimed: Binding, nonce: str) -> Refusal | None:
    """`admission` is the one for the agent, session, episode and turn that `claimed` names."""
    if admission is None or not compare_digest(nonce.encode(), admission.nonce.encode()):
        return Refusal(
            "not_admitted",
            f"no such admission was issued for {_turn(claimed)}.\n"
            "An action needs its own forecast on record: call episode.forecast(…) first.",
        )
    return _judge_use(admission, claimed)


def judge_runner(mode: Mode, *, gate_is_to_run: bool) -> Refusal | None:
    if mode == "enforcing" and not gate_is_to_run:  # Rule 4.
        return Refusal("wrong_mode", "it is enforcing, and runs each action itself.\nSend the action.")
    if mode == "countersigning" and gate_is_to_run:
        return Refusal("wrong_mode", "it has no body to run.\nStart it with --body.")
    return None


def judge_footing(binding: Binding, current_sha256: str | None) -> Refusal | None:
    """For a body with a state. `current_sha256` is of what it last showed, or None if it is not there."""
    if current_sha256 is None:
        return Refusal(
            "not_reset",
            f"episode {binding.episode!r} has no body: it was not reset, it has ended, or the gate was "
            "restarted.\nBegin an episode with episode.reset(…).",
        )
    if current_sha256 != binding.observation_sha256:  # Rule 4.
        return Refusal(
            "stale_observation",
            f"the forecast for {_turn(binding)} does not start from the body's present state.\n"
            "Give forecast() exactly what reset() or the last act() returned.",
        )
    return None


def judge_reset(episode: str, *, body_has_state: bool, was_reset: bool) -> Refusal | None:
    """Once only, or an agent could undo what it did."""
    if not body_has_state:
        return Refusal("wrong_mode", "it has no body with a state to reset.\nLeave episode.reset() out.")
    if was_reset:
        return Refusal("second_reset", f"episode {episode!r} has already been reset.\nBegin a new episode.")
    return None


def _judge_use(admission: Admission, claimed: Binding) -> Refusal | None:
    """Rule 3."""
    if admission.is_spent:
        return Refusal(
            "already_spent",
            f"the admission for {_turn(claimed)} has been spent.\nForecast again before a retry.",
        )
    for field, (code, what) in _BOUND.items():
        if getattr(claimed, field) != getattr(admission.binding, field):
            return Refusal(
                code,
                f"{_turn(claimed)} was admitted for another {what}.\n"
                "Change nothing after the forecast, and give the gate and the agent the same [redaction].",
            )
    return None


def _turn(binding: Binding) -> str:
    return f"turn {binding.turn} of episode {binding.episode!r}"
