"""One turn of an episode: running its action, and whatever the agent says about it.

Nothing here writes a forecast. A turn is handed out only after its forecast is in the file, and its
action is recorded only by running it, so the two cannot change places.
"""

import itertools
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, cast

from ..errors import UsageError
from ..receipts.canonical import sha256_hex
from ..receipts.receipt import ProgramDecision
from . import gate_wire as wire
from .bodies import Bodies
from .gate_client import GateError
from .gated import Gated, result_of
from .session import Alarm, Session

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Result = TypeVar("Result", default=Any)  # What `act()` returns when a gate runs the action.
else:
    from typing import TypeVar

    Result = TypeVar("Result")

Action = TypeVar("Action")
Errors = type[BaseException] | tuple[type[BaseException], ...]


@dataclass
class TurnContext:
    """What the turns of one episode share."""

    name: str
    bodies: Bodies
    alarm: Alarm
    gate: Gated | None
    forecast_source: str
    session_here: Callable[[], Session]
    numbers: dict[Session, Iterator[int]] = field(init=False)
    """By session, since a forked child counts its own turns."""

    def __post_init__(self) -> None:
        self.numbers = {self.session_here(): itertools.count()}

    def next_turn(self) -> tuple[Session, int]:
        session = self.session_here()
        return session, next(self.numbers.setdefault(session, itertools.count()))


class _Readers(NamedTuple):
    """How to read receipts off an action's result."""

    afterstate: Callable[[Any], object] | None
    accepted: Callable[[Any], object] | None
    refused: Callable[[Any], object] | Errors | None
    delta: Callable[[Any], object] | None
    verdicts: Callable[[Any], Mapping[str, str]] | None
    call_id: object

    @property
    def action_needs_result(self) -> bool:
        return self.accepted is not None or self.refused is not None

    def refuses(self, result: object, error: BaseException | None) -> bool:
        refused: Any = self.refused
        if isinstance(refused, tuple) or (isinstance(refused, type) and issubclass(refused, BaseException)):
            return isinstance(error, refused)
        return refused is not None and error is None and bool(refused(result))


class Turn(Generic[Action]):
    """Made by `Episode.forecast`, `without_forecast`, `abstain` and `stop`."""

    def __init__(self, episode: TurnContext, action: Action, option: object = None) -> None:
        self._episode, self._action, self._option = episode, action, option
        self._bodies, self._alarm = episode.bodies, episode.alarm
        self._session, self._number = episode.next_turn()
        self._ids: dict[str, str | None] = {}
        self._attempts = itertools.count()
        self._refused = False
        self._gate = episode.gate
        self._forecast_line: bytes | None = None
        self._nonce_sha256: str | None = None

    def act(
        self,
        run: Callable[[Action], Result] | None = None,
        *,
        afterstate: Callable[[Result], object] | None = None,
        accepted: Callable[[Result], object] | None = None,
        refused: Callable[[Result], object] | Errors | None = None,
        delta: Callable[[Result], object] | None = None,
        verdicts: Callable[[Result], Mapping[str, str]] | None = None,
        call_id: object = None,
    ) -> Result:
        """Call `run(action)` once and record what came of it. Its result or exception passes through.

        Each option but `call_id` is a function of the result. `afterstate` gives what `after` refers
        to, by default the result itself; after an exception that is `{"error": {"type", "message"}}`.
        `accepted` gives the action that the runtime took in place of the requested one. `refused`
        says that it took none, and may also be the exception types that mean so.

        With a gate, `GateError` is raised unless it admits the action. An enforcing gate runs the
        action itself: call `act()`, which returns the body's result as JSON data.
        """
        readers = _Readers(afterstate, accepted, refused, delta, verdicts, call_id)
        self._check_who_runs(run, readers)
        if gate := self._gate:
            asked = self._admission_request(gate)
            admitted = gate.client.call(asked, wire.Admitted) if asked else self._no_admission(gate)
            spend = gate.spend(admitted, self._action, self._links(call_id))
            done = self._note_spent(spend, gate.client.call(spend, wire.Done))
        if run is None:
            return cast(Result, result_of(done))
        turn, requested = self._begin(readers)
        try:
            result = run(self._action)
        except BaseException as error:
            turn._finish(readers, requested, None, error)
            raise
        if hasattr(type(result), "__await__"):
            turn._record("afterstate", "act() was given an async function; write `await turn.act_async(…)`")
        else:
            turn._finish(readers, requested, result, None)
        return result

    async def act_async(
        self,
        run: Callable[[Action], Awaitable[Result]] | None = None,
        *,
        afterstate: Callable[[Result], object] | None = None,
        accepted: Callable[[Result], object] | None = None,
        refused: Callable[[Result], object] | Errors | None = None,
        delta: Callable[[Result], object] | None = None,
        verdicts: Callable[[Result], Mapping[str, str]] | None = None,
        call_id: object = None,
    ) -> Result:
        """`act`, for `await run(action)`. A cancellation is recorded as any other exception is."""
        readers = _Readers(afterstate, accepted, refused, delta, verdicts, call_id)
        self._check_who_runs(run, readers)
        if gate := self._gate:
            asked, call = self._admission_request(gate), gate.client.call_async
            admitted = await call(asked, wire.Admitted) if asked else self._no_admission(gate)
            spend = gate.spend(admitted, self._action, self._links(call_id))
            done = self._note_spent(spend, await call(spend, wire.Done))
        if run is None:
            return cast(Result, result_of(done))
        turn, requested = self._begin(readers)
        try:
            result = await run(self._action)
        except BaseException as error:
            turn._finish(readers, requested, None, error)
            raise
        turn._finish(readers, requested, result, None)
        return result

    def revise(
        self,
        decision: ProgramDecision,
        *,
        belief_before: object = None,
        belief_after: object = None,
        hypothesis_changes: object = None,
        posterior_deltas_ppm: object = None,
        memory_candidate: object = None,
        reason: object = None,
    ) -> None:
        """Say what becomes of the plan, and of the agent's beliefs, after this turn."""
        optional = {
            "afterstate_sha256": self._ids.get("afterstate"),
            "belief_before": belief_before,
            "belief_after": belief_after,
            "hypothesis_changes": hypothesis_changes,
            "posterior_deltas_ppm": posterior_deltas_ppm,
            "memory_candidate": memory_candidate,
            "reason_code": reason,
        }
        self._write("revision", self._bodies.revision, decision, optional)

    def decide(
        self,
        ranking: Sequence[object],
        *,
        ranking_without_option: Sequence[object] | None = None,
        option: object = None,
        option_candidate: object = None,
        trace: object = None,
        blocked: Iterable[tuple[object, Mapping[str, object]]] | None = None,
        scope: Mapping[str, object] | None = None,
    ) -> None:
        """The planner's `decision`: the candidates, best first. `option` defaults to the forecast's.

        `blocked` pairs each candidate that a remembered failure ruled out with the scope in which it
        failed, as in `[("open", {"phase": "locked"})]`. `scope` has the same keys, for this turn.
        """
        optional = {
            "ranking_without_option": ranking_without_option,
            "option_id": self._option if option is None else option,
            "option_candidate": option_candidate,
            "trace": trace,
            "blocked": blocked,
            "scope": scope,
        }
        self._write("decision", self._bodies.encode, {"ranking": ranking}, optional)

    def attest(self, accepted: bool, *, option: object = None) -> None:
        """The critic's `attestation` of the forecast. An action that follows cites it."""
        optional = {
            "commitment_sha256": self._ids.get("forecast"),
            "option_id": self._option if option is None else option,
        }
        self._write("attestation", self._bodies.encode, {"accepted": accepted}, optional)

    def reflect(self, heads: Sequence[object], *, reply: str | None = None) -> None:
        """A `reflection`: one to three heads, each a `lens` with its five slots."""
        self._write("reflection", self._bodies.encode, {"r_t_stack": heads}, {"reply": reply})

    def project(self, channel: str, statements: Sequence[object]) -> None:
        """A `projection`: what a voice, graph or memory says about this turn."""
        root = self._ids.get("forecast") or self._ids.get("action")
        required = {"channel": channel, "statements": statements}
        self._write("projection", self._bodies.encode, required, {"causal_root": root})

    def dream(self, rollouts: object, *, option: object = None, proposal: object = None) -> None:
        """A `dream`: imagined steps, and the one that they propose. It is never evidence."""
        required = {"epistemic_status": "imagined_only", "causal_evidence": False, "rollouts": rollouts}
        self._write("dream", self._bodies.encode, required, {"option_id": option, "proposal": proposal})

    def _check_who_runs(self, run: object, readers: _Readers) -> None:
        if not (self._gate and self._gate.is_enforcing):
            if run is None:
                raise UsageError("act() needs the function that runs the action, as in turn.act(env.step).")
        elif run is not None or any(reader is not None for reader in readers._replace(call_id=None)):
            raise UsageError(
                "This gate is enforcing: its body runs the action and says what came of it.\n"
                "Write turn.act(), or start the gate without --body."
            )

    def _admission_request(self, gate: Gated) -> wire.Admit | None:
        if self._session.is_inherited:
            raise GateError("This turn belongs to the parent process. Call episode.forecast(…) in this one.")
        return gate.admit(self._forecast_line) if self._forecast_line else None

    def _no_admission(self, gate: Gated) -> wire.Admitted:
        source = self._episode.forecast_source
        return gate.no_admission(self._session.name, self._episode.name, self._number, source)

    def _links(self, call_id: object) -> dict[str, str | None]:
        names = {"option_id": self._option, "sdk_call_id": call_id}
        links = {link: self._bodies.name(name) or None for link, name in names.items() if name is not None}
        return links | {"critic_attestation_sha256": self._ids.get("attestation")}

    def _note_spent(self, spend: wire.Spend, done: wire.Done) -> wire.Done:
        self._nonce_sha256 = sha256_hex(spend.nonce.encode())
        self._ids["afterstate"] = done.afterstate_sha256
        return done

    def _begin(self, readers: _Readers) -> "tuple[Turn[Action], bytes | str]":
        """All that comes between a forecast and running its action.

        Returns the turn that acts, and the action's body from before running could change the action.
        """
        if not self._spend():
            self._alarm.sound(
                "A forecast is good for one action, in the process that made it. This action was "
                "recorded as a turn without one. Call episode.forecast(…) again before a retry."
            )
            return Turn(self._episode, self._action)._begin(readers)
        links = {
            "commitment_sha256": self._ids.get("forecast"),
            "critic_attestation_sha256": self._ids.get("attestation"),
            "motor_admission_nonce_sha256": self._nonce_sha256,
            "option_id": self._option,
            "sdk_call_id": readers.call_id,
        }
        requested = self._bodies.attempt(self._bodies.encode, {"requested_action": self._action}, links)
        if not readers.action_needs_result:
            self._record("action", requested)
        return self, requested

    def _spend(self) -> bool:
        """True once, even for racing threads."""
        return not self._session.is_inherited and next(self._attempts) == 0

    def _finish(
        self, readers: _Readers, requested: bytes | str, result: object, error: BaseException | None
    ) -> None:
        if readers.action_needs_result:
            self._write("action", self._settled_action, readers, requested, result, error)
        if not self._refused:
            self._write("afterstate", self._afterstate, readers, result, error)

    def _settled_action(
        self, readers: _Readers, requested: bytes | str, result: object, error: BaseException | None
    ) -> bytes:
        if isinstance(requested, str):
            raise ValueError(requested)
        self._refused = readers.refuses(result, error)
        if self._refused:
            return self._bodies.extended(requested, {"runtime_accepted": False})
        if readers.accepted is None or error is not None:
            return requested
        return self._bodies.extended(requested, {"accepted_action": readers.accepted(result)})

    def _afterstate(self, readers: _Readers, result: object, error: BaseException | None) -> bytes:
        action_id = self._ids.get("action")
        if action_id is None:
            raise ValueError("its action was not recorded")
        if error is not None:
            return self._bodies.encode(
                {"action_sha256": action_id, "sealed_afterstate": {"error": error}}, {}
            )
        state = result if readers.afterstate is None else readers.afterstate(result)
        optional = {
            "semantic_delta": readers.delta and readers.delta(result),
            "verdicts": readers.verdicts and readers.verdicts(result),
        }
        return self._bodies.encode({"action_sha256": action_id, "sealed_afterstate": state}, optional)

    def _write(self, kind: str, build: Callable[..., bytes], *arguments: object) -> None:
        self._record(kind, self._bodies.attempt(build, *arguments))

    def _record(self, kind: str, body: bytes | str) -> None:
        if self._session.is_inherited:
            self._alarm.sound(f"A {kind} was not recorded: its turn belongs to the parent process.")
            return
        self._ids[kind], line = self._session.write(kind, body, self._episode.name, self._number)
        if kind == "forecast" and self._gate:
            self._forecast_line = line
