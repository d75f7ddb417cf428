"""The record of refused attempts.

They are projections in sessions of the gate's own agent. So they reach the lake, and yet no attempt
adds a receipt to the session that it names, where it could spoil a packet or renew a claim.
"""

import time
from typing import Any, Final

from glassmind_platform.authority.ledger import Ledger
from glassmind_platform.authority.rules import SessionRecord
from glassmind_platform.receipts.canonical import canonical_json
from glassmind_platform.receipts.receipt import GATE_AGENT
from glassmind_platform.recorder.gate_wire import GATE_SOURCE, Mode, Open, Refusal, Role
from glassmind_platform.recorder.inbox import with_unique_suffix
from glassmind_platform.recorder.values import encode_value, to_json_text
from glassmind_platform.redaction.redactor import Redactor

_LONGEST_EXPLANATION: Final = 300


class RefusalLog:
    def __init__(self, ledger: Ledger, redactor: Redactor, key_id: str, mode: Mode) -> None:
        self._ledger, self._redactor, self._mode = ledger, redactor, mode
        self._session_name = ""
        self._opening = canonical_json(
            {
                "profile": {"key_id": key_id, "mode": mode},
                "suite": {"name": "refusals"},
                "producers": {"projection": GATE_SOURCE},
            }
        )

    def add(self, refusal: Refusal, role: Role, attempt: dict[str, Any]) -> None:
        # Cut after redacting: half a secret would not be recognised.
        explanation = to_json_text(refusal.explanation[: 2**16].partition("\n")[0], self._redactor)
        body = {
            "channel": "refusal",
            "statements": [],
            "code": refusal.code,
            "role": role,
            "attempt": attempt,
            "explanation": explanation[:_LONGEST_EXPLANATION],
        }
        with self._ledger.change():
            self._ledger.write(self._session(), GATE_SOURCE, "projection", encode_value(body, self._redactor))

    def _session(self) -> SessionRecord:
        session = self._ledger.session(GATE_AGENT, self._session_name)
        if session is None or session.is_closed:
            self._session_name = with_unique_suffix(time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()))
            session = self._ledger.add_session(Open(GATE_AGENT, self._session_name, GATE_SOURCE), self._mode)
            self._ledger.write(session, GATE_SOURCE, "session_open", self._opening)
        return session
