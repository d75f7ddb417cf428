"""The recorder, which runs inside an agent: a session holds episodes, and an episode holds turns.

Wrong settings raise `UsageError` when the recorder is made. From then on, unless it is strict, it
raises nothing over a value or a disk: it logs a warning, counts the loss, and leaves a gap.
A gate is the exception: an action that it does not admit raises `GateError`, and is not run.
"""

import itertools
import os
import sys
import threading
import time
import weakref
from collections.abc import Collection, Iterable, Mapping
from multiprocessing.util import Finalize
from types import TracebackType
from typing import Any, Self, TypeVar

from ..errors import UsageError
from ..receipts.receipt import IMPORT_SOURCE_PREFIX, OutcomeStatus, ProgramDecision
from .bodies import Bodies
from .expressions import Predicate, after, before
from .gate_client import (
    BodyError,
    GateClient,
    GateDownError,
    GateError,
    GateRefusedError,
    find_gate,
)
from .gate_wire import Done, Reset
from .gated import Gated, result_of
from .inbox import file_stem, load_settings, with_unique_suffix
from .sending import SPOOL, sender_for, service_url
from .session import MAIN_SOURCE, Alarm, RecordingError, Session
from .termination import close_on_sigterm
from .turn import Turn, TurnContext

__all__ = [
    "BodyError",
    "Episode",
    "GateClient",
    "GateDownError",
    "GateError",
    "GateRefusedError",
    "Predicate",
    "Recorder",
    "RecordingError",
    "Turn",
    "after",
    "before",
]

Action = TypeVar("Action")
Statement = Predicate | Mapping[str, Any]
Tags = Mapping[str, object] | list[str]

_CORE_KINDS = ("forecast", "action", "afterstate")
_OTHER_KINDS = ("revision", "decision", "attestation", "reflection", "projection", "dream")


class Recorder:
    """One session of one agent on one suite. Threads and tasks may share it.

    `profile` says what the agent is (model, weights, prompt), and `suite` what it is tried on: a name,
    or a dict with a `name`. `producers` maps each further kind of receipt that every turn will have
    to its source, as in `{"revision": "agent", "decision": "planner"}`. `private` names the values
    to record as digests only. `inbox` is a folder to use in place of the workspace's. With `url`, or
    `GLASSMIND_URL`, receipts are sent to that service, and only wait in the folder.

    `gate` has every action admitted by a gate: True for this workspace's, or a workspace's folder, an
    address or a `GateClient`. Each admission is bound to `action_schema`, which may be any value.
    """

    def __init__(
        self,
        agent: str,
        *,
        suite: str | Mapping[str, object],
        profile: object,
        session: str | None = None,
        inbox: str | os.PathLike[str] | None = None,
        producers: Mapping[str, str] | None = None,
        private: bool | Collection[str] = False,
        verifier: object = None,
        tags: Tags | None = None,
        conditions: Mapping[str, object] | None = None,
        modes: Mapping[str, object] | None = None,
        strict: bool = False,
        gate: bool | str | os.PathLike[str] | GateClient | None = None,
        action_schema: object = None,
        url: str | None = None,
    ) -> None:
        client = None if gate is None or gate is False else find_gate(gate)
        self._url = service_url(url)
        folder, redactor = load_settings(inbox, client.home if client else None, is_sent=bool(self._url))
        self._folder = folder / SPOOL if self._url else folder
        self._alarm = Alarm(strict=strict)
        self._bodies = Bodies(redactor, private, self._alarm)
        self._agent = self._name("agent", agent)
        if session is None:
            session = with_unique_suffix(time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()))
        self._session_name = self._name("session", session)
        self._producers = self._all_producers(producers or {})
        self._gate = Gated(client, self._agent, redactor, action_schema) if client else None
        gates_own = self._gate.producers if self._gate else {}
        if self._gate:
            self._gate.check_producers(producers or {})
        self._producers = {kind: each for kind, each in self._producers.items() if kind not in gates_own}
        suite = dict(suite) if isinstance(suite, Mapping) else {"name": suite}
        suite["name"] = self._name("suite's name", suite.get("name"))
        self._opening = self._bodies.opening(
            suite,
            profile,
            self._producers | gates_own,
            {"verifier": verifier, "tags": tags, "conditions": conditions, "modes": modes},
        )
        self._episode_numbers = itertools.count(1)
        self._has_episodes = False
        self._episode_names: dict[str, itertools.count[int]] = {}
        # Both by process id. A lock made before a fork may stay locked for ever in the child.
        self._sessions: dict[int, Session] = {}
        self._opening_locks: dict[int, threading.RLock] = {}
        self._session_here()

    @property
    def session(self) -> str:
        """The session's name. It has a suffix if the name was taken, and in a forked child."""
        return self._session_here().name

    @property
    def lost(self) -> int:
        """How many receipts this process could not write."""
        session = self._sessions.get(os.getpid())
        return session.lost if session else 0

    def episode(self, name: object = None, *, tags: Tags | None = None) -> "Episode":
        """Begin an episode. Unnamed ones are `#1`, `#2`…, and a name used again becomes `name#2`."""
        self._has_episodes = True
        text = "" if name is None else self._bodies.name(name)
        if not text:
            return Episode(self, f"#{next(self._episode_numbers)}", tags)
        use = next(self._episode_names.setdefault(text, itertools.count(1)))
        # A given name that has a `#` is always numbered, so that it never equals a name made here.
        return Episode(self, text if use == 1 and "#" not in text else f"{text}#{use}", tags)

    def close(self, *, partial: bool = False) -> None:
        """End the session. `partial` says that the run was cut short, which makes its evidence thin."""
        if session := self._sessions.get(os.getpid()):
            session.close(partial=partial)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, Exception) and not self._has_episodes and os.getpid() in self._sessions:
            self.episode()._end(None, "errored", error=error)  # An agent that cannot even start has failed.
        self.close(partial=_is_failure(error))

    def _session_here(self) -> Session:
        """A forked child goes on in a session of its own: two writers would fork the chain."""
        pid = os.getpid()
        if session := self._sessions.get(pid):
            return session
        with self._opening_locks.setdefault(pid, threading.RLock()):
            if pid not in self._sessions:
                self._sessions[pid] = self._open_session(forked=bool(self._sessions))
            return self._sessions[pid]

    def _open_session(self, *, forked: bool) -> Session:
        name = with_unique_suffix(self._session_name) if forked else self._session_name
        session = Session(self._folder, self._agent, name, self._producers, self._alarm)
        if self._gate:
            try:
                self._gate.open(session.name, self._producers["forecast"], self._bodies.private_names)
            except GateError:
                session.discard()
                raise
            session.after_close = self._gate.close
        session.write("session_open", self._opening)
        if self._url:
            sender_for(self._folder, self._url).own.add(file_stem(self._agent, session.name))
        close_on_sigterm(session)
        weakref.finalize(self, _close_abandoned, session)
        # A `multiprocessing` child leaves through `os._exit`, and runs only these finalizers.
        Finalize(self, _close_abandoned, (session,), exitpriority=-100)
        return session

    def _name(self, what: str, name: object) -> str:
        if not isinstance(name, str) or not name:
            raise UsageError(f"the recorder's {what} must be a string that is not empty.")
        return self._bodies.name(name)

    def _all_producers(self, named: Mapping[str, str]) -> dict[str, str]:
        producers = dict.fromkeys(_CORE_KINDS, MAIN_SOURCE)
        for kind, source in named.items():
            if kind not in _CORE_KINDS + _OTHER_KINDS:
                kinds = ", ".join(_CORE_KINDS + _OTHER_KINDS)
                raise UsageError(f"producers= names the kind {kind!r}. The recorder writes these: {kinds}.")
            producers[kind] = self._name(f"source for {kind}", source)
            if source.startswith(IMPORT_SOURCE_PREFIX):
                raise UsageError(f"the source {source!r} would pass for an importer. Choose another name.")
        return producers


class Episode:
    """One attempt at one task, made by `Recorder.episode`. Use it in a `with` block, also in async code.

    Leaving the block writes an outcome if there is none yet: `errored` if an exception left it.
    """

    def __init__(self, recorder: Recorder, name: str, tags: Tags | None) -> None:
        self.name = name
        self._recorder, self._tags = recorder, tags
        source = recorder._producers["forecast"]
        self._turns = TurnContext(
            name, recorder._bodies, recorder._alarm, recorder._gate, source, recorder._session_here
        )
        self._ended = self._has_body = False
        # Written first, so that an episode that hangs before its first turn is known to have begun.
        opening = recorder._bodies.attempt(recorder._bodies.encode, {}, {"tags": tags})
        recorder._session_here().write("episode_open", opening, name)

    def reset(self, **options: object) -> Any:
        """Have an enforcing gate make this episode's body and reset it. Returns the first observation."""
        client, request = self._reset_request(options)
        return result_of(client.call(request, Done))

    async def reset_async(self, **options: object) -> Any:
        client, request = self._reset_request(options)
        return result_of(await client.call_async(request, Done))

    def forecast(
        self,
        observation: object,
        action: Action,
        *,
        expect: Statement | None = None,
        falsifier: Statement | None = None,
        progress: Statement | None = None,
        regress: Statement | None = None,
        success: Statement | None = None,
        outcomes: Iterable[tuple[Statement, float] | Mapping[str, Any]] | None = None,
        state: object = None,
        belief: object = None,
        goal: object = None,
        mechanism: object = None,
        reason: object = None,
        option: object = None,
    ) -> Turn[Action]:
        """Write what the agent sees, means to do and expects, and return the turn that can do it.

        `expect` and `falsifier` decide whether the world did as forecast; `progress`, `regress` and
        `success` whether that served the goal. `outcomes` pairs predicates with probabilities.
        """
        optional = {
            "expected_effect": expect,
            "falsifier": falsifier,
            "expected_progress_predicate": progress,
            "regress_predicate": regress,
            "success_predicate": success,
            "predicted_outcomes_ppm": outcomes,
            "semantic_state": state,
            "belief_before": belief,
            "goal_hypothesis": goal,
            "mechanism_hypothesis": mechanism,
            "reason_code": reason,
            "option_id": option,
        }
        turn = Turn(self._turns, action, option)
        required = {"observation": observation, "selected_candidate": action}
        turn._write("forecast", self._recorder._bodies.encode, required, optional)
        return turn

    def without_forecast(self, action: Action) -> Turn[Action]:
        """A turn for an action that nothing chose on record. Its packet is `partial`, and says why."""
        return Turn(self._turns, action)

    def abstain(self, *, reason: object = None) -> Turn[None]:
        """A turn in which the agent chooses not to act."""
        return self._decline("abstain", reason)

    def stop(self, *, reason: object = None) -> Turn[None]:
        """A turn in which the agent gives the task up."""
        return self._decline("stop", reason)

    def outcome(
        self,
        scores: Mapping[str, object] | None = None,
        *,
        status: OutcomeStatus = "scored",
        tags: Tags | None = None,
    ) -> None:
        """Write the episode's one outcome. True and False are 1 and 0; NaN and infinity are missing."""
        self._end(scores, status, tags)

    def _end(
        self,
        scores: Mapping[str, object] | None,
        status: OutcomeStatus,
        tags: Tags | None = None,
        error: BaseException | None = None,
    ) -> None:
        recorder = self._recorder
        if self._ended:
            recorder._alarm.sound("An episode has one outcome, and a second was not recorded.")
            return
        self._ended = True
        body = recorder._bodies.attempt(recorder._bodies.outcome, scores, status, self._all_tags(tags), error)
        recorder._session_here().write("outcome", body, self.name)
        if recorder._gate and self._has_body:
            recorder._gate.end(recorder.session, self.name)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        # A forked child that only passes through its parent's block has nothing to report.
        if not self._ended and any(not session.is_inherited for session in self._turns.numbers):
            self._end(None, "scored" if error is None else "errored", error=error)

    def _reset_request(self, options: Mapping[str, object]) -> tuple[GateClient, Reset]:
        gate = self._recorder._gate
        if gate is None or not gate.is_enforcing:
            raise UsageError(
                "episode.reset() resets the body of an enforcing gate, and this recorder has none.\n"
                "Reset your environment yourself, or start the gate with --body."
            )
        self._has_body = True
        return gate.client, gate.reset(self._recorder.session, self.name, options)

    def _all_tags(self, tags: Tags | None) -> object:
        if isinstance(tags, Mapping) and isinstance(self._tags, Mapping):
            return {**self._tags, **tags}
        if isinstance(tags, list) and isinstance(self._tags, list):
            return self._tags + tags
        return self._tags if tags is None else tags

    def _decline(self, decision: ProgramDecision, reason: object) -> Turn[None]:
        turn = Turn(self._turns, None)
        turn.revise(decision, reason=reason)
        return turn


def _is_failure(error: BaseException | None) -> bool:
    return error is not None and not (isinstance(error, SystemExit) and not error.code)


def _close_abandoned(session: Session) -> None:
    """Close a session that its agent left open. Python sets `last_value` when an exception ends it."""
    session.close(partial=hasattr(sys, "last_value") and not hasattr(sys, "ps1"))
