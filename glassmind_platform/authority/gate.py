"""Carrying out requests: ask the rules, commit to the ledger, run the body. No decision is made here.

One lock covers each look at the ledger together with the change that follows from it, which is what
makes an admission good once among racing callers. The body never runs under that lock.
"""

import secrets
import sqlite3
import threading
from collections import Counter
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, Final

from msgspec import Raw, structs

from glassmind_platform.authority import rules
from glassmind_platform.authority.body import Body, Effect, EpisodeBody, effect_of, log
from glassmind_platform.authority.ledger import Ledger, agent_has_closed
from glassmind_platform.authority.refusals import RefusalLog
from glassmind_platform.authority.requests import (
    Parsed,
    Resetting,
    Sealing,
    Spending,
    describe,
    parse_request,
)
from glassmind_platform.authority.rules import Admission, SessionRecord
from glassmind_platform.receipts.canonical import canonical_json, encode_prepared, sha256_hex
from glassmind_platform.receipts.receipt import GATE_AGENT
from glassmind_platform.receipts.signing import SigningKey
from glassmind_platform.recorder import gate_wire as wire
from glassmind_platform.recorder.bodies import Bodies
from glassmind_platform.recorder.session import Alarm
from glassmind_platform.recorder.values import encode_value, to_json_text, to_json_value
from glassmind_platform.redaction.redactor import NO_REDACTION, Redactor

ABANDONED_AFTER_SECONDS: Final = 24 * 3600
_QUIET_AFTER_SECONDS: Final = 10
_MAX_BODIES: Final = 1024
_STORAGE_ERRORS: Final = (OSError, sqlite3.Error)


class _RefusedError(Exception):
    def __init__(self, refusal: wire.Refusal) -> None:
        self.refusal = refusal


def _require(refusal: wire.Refusal | None) -> None:
    if refusal is not None:
        raise _RefusedError(refusal)


class Gate:
    def __init__(
        self,
        database: sqlite3.Connection,
        key: SigningKey,
        inbox: Path,
        redactor: Redactor,
        body: Body | None,
    ) -> None:
        self.key_id = key.key_id
        self.mode: wire.Mode = "enforcing" if body else "countersigning"
        self._ledger = Ledger(database, key, inbox)
        self._refusals = RefusalLog(self._ledger, redactor, key.key_id, self.mode)
        self._inbox, self._redactor, self._body = inbox, redactor, body
        self._alarm = Alarm(strict=False)
        self._lock = threading.Lock()
        self._episodes: dict[tuple[int, str], EpisodeBody] = {}
        # By session number. A session that closes while its actions run waits for their afterstates.
        self._running: Counter[int] = Counter()
        self._closing: dict[int, str] = {}

    def answer(self, role: wire.Role, payload: bytes) -> wire.Reply:
        request = parse_request(payload)
        if isinstance(request, wire.Refusal):
            return self.refuse(request, role)
        try:
            _require(rules.judge_caller(role))
            return self._carry_out(request)
        except _RefusedError as refused:
            refusal = refused.refusal
        except _STORAGE_ERRORS as error:
            refusal = wire.Refusal(
                "cannot_record", f"it cannot keep its record: {error}.\nMake its folder and inbox writable."
            )
        return self.refuse(refusal, role, describe(request))

    def refuse(
        self, refusal: wire.Refusal, role: wire.Role, attempt: dict[str, Any] | None = None
    ) -> wire.Refusal:
        """Put an authenticated caller's refusal on record."""
        try:
            with self._lock:
                self._refusals.add(refusal, role, attempt or {})
        except _STORAGE_ERRORS as error:
            self._alarm.sound(f"The gate could not record a refusal: {error}.")
        return structs.replace(refusal, explanation=to_json_text(refusal.explanation[:5000], NO_REDACTION))

    def tidy(self, *, at_once: bool = False) -> None:
        """Deliver what waits, and close the streams that nobody will add to."""
        try:
            with self._lock:
                with self._ledger.change():
                    sessions = self._ledger.open_sessions()
                self._ledger.deliver()
            for session, idle_seconds in sessions:
                if idle_seconds > ABANDONED_AFTER_SECONDS:
                    self._close(session, "abandoned")
                elif (at_once or idle_seconds > _QUIET_AFTER_SECONDS) and (
                    session.agent == GATE_AGENT or agent_has_closed(self._inbox, session.agent, session.name)
                ):
                    self._close(session, "ended")
        except _STORAGE_ERRORS as error:
            self._alarm.sound(f"The gate cannot keep its record, and admits nothing until it can: {error}.")

    def stop(self) -> None:
        """The last call. Live sessions stay open, so that their agents can go on after a restart."""
        self.tidy(at_once=True)
        for episode in list(self._episodes.values()):
            if not episode.lock.locked():
                episode.close()
        self._lock.acquire()  # For good: a body that is still running must not find the ledger half closed.
        with suppress(*_STORAGE_ERRORS), self._ledger.change():
            pass

    def _carry_out(self, request: Parsed) -> wire.Reply:
        if isinstance(request, Sealing):
            return self._admit(request)
        if isinstance(request, Spending):
            return self._spend(request)
        if isinstance(request, Resetting):
            return self._reset(request)
        if isinstance(request, wire.Open):
            with self._lock:
                earlier = self._ledger.session(request.agent, request.session)
                _require(rules.judge_opening(request.agent, earlier))
                with self._ledger.change():
                    self._ledger.add_session(request, self.mode)
        else:
            self._let_go(request)
        return wire.Done()

    def _admit(self, request: Sealing) -> wire.Admitted:
        binding, forecast_sha256 = request
        with self._lock:
            session = self._live_session(binding.agent, binding.session)
            admission = self._ledger.admission(session, binding)
            _require(rules.judge_forecast(session, binding, forecast_sha256, admission))
            if admission is None:
                admission = Admission(binding, forecast_sha256, secrets.token_hex(32), is_spent=False)
                self._issue(session, admission)
        return wire.Admitted(binding, admission.nonce)

    def _issue(self, session: SessionRecord, admission: Admission) -> None:
        binding = admission.binding
        body: dict[str, Any] = {
            "commitment_sha256": admission.forecast_sha256,
            "nonce_sha256": sha256_hex(admission.nonce.encode()),
            "observation_sha256": binding.observation_sha256,
            "candidate_sha256": binding.candidate_sha256,
            "action_schema_sha256": binding.action_schema_sha256,
            "admitted_source": binding.source,
        }
        episode = self._episodes.get((session.number, binding.episode))
        if episode and episode.unrecorded_options is not None:
            body["reset"] = Raw(canonical_json(episode.unrecorded_options))
        with self._ledger.change():
            self._ledger.add_admission(session, admission)
            self._ledger.write(session, wire.GATE_SOURCE, "admission", encode_prepared(body), binding)
        if episode:
            episode.unrecorded_options = None

    def _spend(self, spending: Spending) -> wire.Done:
        request, binding = spending.request, spending.request.binding
        _require(rules.judge_runner(self.mode, gate_is_to_run=bool(request.action)))
        if self._body is not None:
            return self._enforce(spending, self._body)
        with self._lock:
            session = self._live_session(binding.agent, binding.session)
            _require(rules.judge_spend(self._ledger.admission(session, binding), binding, request.nonce))
            with self._ledger.change():
                self._ledger.mark_spent(session, binding)
        return wire.Done()

    def _enforce(self, spending: Spending, body: Body) -> wire.Done:
        request, action = spending
        # The caller's word for the digest does not count: what is judged is what will be run.
        binding = structs.replace(request.binding, candidate_sha256=self._digest(action))
        with self._lock:
            session = self._live_session(binding.agent, binding.session)
            episode = self._episodes.get((session.number, binding.episode))
        bodies = Bodies(self._redactor, session.private, self._alarm)
        with episode.lock if episode else nullcontext():
            with self._lock:
                self._live_session(binding.agent, binding.session)
                admission = self._ledger.admission(session, binding)
                _require(rules.judge_spend(admission, binding, request.nonce))
                if body.has_state:
                    _require(rules.judge_footing(binding, episode.observation_sha256 if episode else None))
                assert admission is not None
                # Before the run: after a crash, the record shows the action and nothing runs it again.
                with self._ledger.change():
                    self._ledger.mark_spent(session, binding)
                    record = bodies.encode({"requested_action": action}, _links(request, admission, body))
                    action_id = self._ledger.write(session, wire.BODY_SOURCE, "action", record, binding)
                self._running[session.number] += 1
            effect = effect_of(episode.step if episode else body.call, action)
            state = effect.value if effect.error is None else {"error": effect.error}
            if episode and effect.error is None:
                episode.observation_sha256 = self._digest(state)
            record = bodies.encode({"action_sha256": action_id, "sealed_afterstate": state}, {})
            afterstate_id = self._seal_afterstate(session, binding, record)
        if reason := self._closing.get(session.number):
            with suppress(*_STORAGE_ERRORS):
                self._close(session, reason)
        return _done(effect, afterstate_id)

    def _seal_afterstate(self, session: SessionRecord, binding: wire.Binding, record: bytes) -> str | None:
        """The action has run, so a failure here is no refusal. Its packet will be partial."""
        with self._lock:
            self._running -= Counter([session.number])
            try:
                with self._ledger.change():
                    return self._ledger.write(session, wire.BODY_SOURCE, "afterstate", record, binding)
            except _STORAGE_ERRORS as error:
                log.warning("An afterstate of session %r was lost: %s.", session.name, error)
                return None

    def _reset(self, resetting: Resetting) -> wire.Done:
        request, options = resetting
        body, episode = self._body, EpisodeBody(to_json_value(options, self._redactor))
        with episode.lock:
            with self._lock:
                session = self._live_session(request.agent, request.session)
                has_state = body is not None and body.has_state
                was_reset = self._ledger.was_reset(session, request.episode)
                _require(rules.judge_reset(request.episode, body_has_state=has_state, was_reset=was_reset))
                if len(self._episodes) >= _MAX_BODIES:
                    _require(wire.Refusal("busy", f"it has {_MAX_BODIES} bodies.\nEnd some episodes first."))
                with self._ledger.change():
                    self._ledger.mark_reset(session, request.episode)
                self._episodes[session.number, request.episode] = episode
            effect = effect_of(episode.reset, body, options)
            if effect.error is None:
                episode.observation_sha256 = self._digest(effect.value)
        return _done(effect)

    def _let_go(self, request: wire.End | wire.Close) -> None:
        """Either may come twice, or late, and is then nothing."""
        with self._lock:
            session = self._ledger.session(request.agent, request.session)
            if session is None or session.agent == GATE_AGENT:
                _require(rules.judge_session(session, self.mode))
            assert session is not None
            episode = None
            if isinstance(request, wire.End):
                episode = self._episodes.pop((session.number, request.episode), None)
        if episode:
            episode.close()
        if isinstance(request, wire.Close):
            self._close(session, "ended")

    def _close(self, session: SessionRecord, reason: str) -> None:
        with self._lock:
            current = self._ledger.session(session.agent, session.name)
            if current is None or current.is_closed:
                return
            self._closing[session.number] = reason
            if self._running[session.number]:
                return
            is_own = session.agent == GATE_AGENT
            totals = {} if is_own else self._ledger.totals(session)
            with self._ledger.change():
                if session.mode == "enforcing" and not is_own:
                    self._ledger.write(session, wire.BODY_SOURCE, "session_close", b"{}")
                closing = canonical_json({"reason": reason, **totals})
                self._ledger.write(session, wire.GATE_SOURCE, "session_close", closing)
                self._ledger.close_session(session)
            del self._closing[session.number]
            episodes = [self._episodes.pop(key) for key in list(self._episodes) if key[0] == session.number]
        for episode in episodes:
            episode.close()

    def _live_session(self, agent: str, name: str) -> SessionRecord:
        self._ledger.deliver()  # Nothing more is admitted while receipts cannot reach the inbox.
        session = self._ledger.session(agent, name)
        if session and session.number in self._closing:
            session = session._replace(is_closed=True)
        _require(rules.judge_session(session, self.mode))
        assert session is not None
        return session

    def _digest(self, value: object) -> str:
        return sha256_hex(encode_value(value, self._redactor))


def _links(request: wire.Spend, admission: Admission, body: Body) -> dict[str, str | None]:
    return {
        "commitment_sha256": admission.forecast_sha256,
        "motor_admission_nonce_sha256": sha256_hex(admission.nonce.encode()),
        "critic_attestation_sha256": request.critic_attestation_sha256,
        "option_id": request.option_id,
        "sdk_call_id": request.sdk_call_id,
        "run_by": body.name,
    }


def _done(effect: Effect, afterstate_sha256: str | None = None) -> wire.Done:
    if effect.error is None:
        return wire.Done(Raw(effect.result), None, afterstate_sha256)
    plain = to_json_value(effect.error, NO_REDACTION)
    message = plain.get("message", "") if isinstance(plain, dict) else ""
    return wire.Done(error=f"{type(effect.error).__name__}: {message}", afterstate_sha256=afterstate_sha256)
