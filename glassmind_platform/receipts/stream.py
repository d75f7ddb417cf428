"""Building one stream of receipts: each numbered, chained to the last, and signed if there is a key.

No clock, file or lock. Whoever shares a stream between threads holds a lock around `append`.
"""

import re
from collections.abc import Mapping
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from .canonical import (
    MAX_NESTING,
    MAX_SAFE_INTEGER,
    NotCanonicalError,
    canonical_json,
    canonicalize,
    encode_prepared,
    may_hold_large_float,
)
from .receipt import MAX_LINE_BYTES

if TYPE_CHECKING:
    from .signing import SigningKey

_STRING_OR_LONG_NUMBER = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|(?<=[:,\[])(-?\d{16,})(?=[,\]}])')


class Stream:
    """The receipts of one agent, session and source.

    Bodies are taken as they are: the caller converts and redacts values, and knows what each kind needs.
    """

    def __init__(self, agent: str, session: str, source: str, key: "SigningKey | None" = None) -> None:
        if not (agent and session and source):
            raise ValueError("a stream's agent, session and source must not be empty")
        self.agent, self.session, self.source = agent, session, source
        self.seq = 0
        """The number that the next receipt gets."""
        self._prev = b"null"
        self._key = key
        self._agent = canonical_json(agent)
        self._session_and_source = canonical_json({"session": session, "source": source})[1:-1]

    def resume(self, seq: int, last_id: str) -> None:
        """Go on after `seq` receipts that were written earlier."""
        self.seq, self._prev = seq, b'"%b"' % last_id.encode()

    def append(
        self,
        kind: str,
        body: Mapping[str, Any],
        *,
        at: str | None,
        episode: str | None = None,
        turn: int | None = None,
    ) -> tuple[str, bytes]:
        """Return the next receipt's id, and its line with the newline.

        Raises `NotCanonicalError`, and leaves the stream as it was, for a body that is not JSON or is
        beyond ingest's limits on length and nesting.
        """
        return self.append_canonical(kind, canonical_body(body), at=at, episode=episode, turn=turn)

    def append_canonical(
        self, kind: str, body: bytes, *, at: str | None, episode: str | None = None, turn: int | None = None
    ) -> tuple[str, bytes]:
        """`append`, for a body that is already in RFC 8785 form and nested at most 63 deep."""
        # The keys stand in their canonical order.
        line = b'{"agent":%b,"at":%b,"body":%b%b,"kind":"%b","prev":%b,"seq":%d,%b%b,"v":1}' % (
            self._agent,
            b"null" if at is None else encode_prepared(at),
            body,
            b"" if episode is None else b',"episode":' + encode_prepared(episode),
            kind.encode(),
            self._prev,
            self.seq,
            self._session_and_source,
            b"" if turn is None else b',"turn":%d' % turn,
        )
        receipt_id = sha256(line).hexdigest()
        if may_hold_large_float(body):
            line = _mark_large_floats(line)
        if self._key is not None:
            line = b'%b,"sig":%b}' % (line[:-1], _signature(receipt_id, self._key))
        if len(line) >= MAX_LINE_BYTES:
            raise NotCanonicalError(f"a {kind} receipt is longer than {MAX_LINE_BYTES // 2**20} MiB")
        self.resume(self.seq + 1, receipt_id)
        return receipt_id, line + b"\n"


def canonical_body(body: Mapping[str, Any]) -> bytes:
    """For `append_canonical`. Raises `NotCanonicalError`."""
    canonical = canonical_json(dict(body))
    if canonical.count(b"{") + canonical.count(b"[") >= MAX_NESTING:
        canonicalize(b"[%b]" % _mark_large_floats(canonical))
    return canonical


def _mark_large_floats(canonical: bytes) -> bytes:
    """RFC 8785 spells 1e20 like an integer, which ingest would refuse. An exponent keeps it a float."""
    if not may_hold_large_float(canonical):
        return canonical
    return _STRING_OR_LONG_NUMBER.sub(_with_exponent, canonical)


def _with_exponent(match: re.Match[bytes]) -> bytes:
    return match[0] + b"e0" if match[1] and abs(int(match[1])) > MAX_SAFE_INTEGER else match[0]


def _signature(receipt_id: str, key: "SigningKey") -> bytes:
    # An agent that does not sign should not pay for importing `cryptography`.
    from .signing import sign_receipt

    return encode_prepared(sign_receipt(receipt_id, key))
