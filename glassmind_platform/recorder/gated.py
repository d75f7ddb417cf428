"""The recorder's dealings with a gate. Whatever goes wrong here is raised: no admission, no action."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from msgspec import Raw, structs

from ..errors import UsageError
from ..receipts.canonical import load_canonical, sha256_hex
from ..redaction.redactor import NO_REDACTION, Redactor
from . import gate_wire as wire
from .gate_client import BodyError, GateClient, GateError
from .inbox import log
from .values import encode_value

_NOTHING_SHA256 = sha256_hex(b"null")


class Gated:
    """One recorder's gate. Making it asks the gate for its mode."""

    def __init__(self, client: GateClient, agent: str, redactor: Redactor, action_schema: object) -> None:
        self.client = client
        self.is_enforcing = client.status().mode == "enforcing"
        self.producers = {"admission": wire.GATE_SOURCE}
        """The kinds that the gate writes, with their sources."""
        if self.is_enforcing:
            self.producers |= dict.fromkeys(("action", "afterstate"), wire.BODY_SOURCE)
        self._agent, self._redactor = agent, redactor
        self._schema_sha256 = self._digest(action_schema)

    def check_producers(self, named: Mapping[str, str]) -> None:
        for kind, source in named.items():
            if self.producers.get(kind, source) != source:
                raise UsageError(f"producers= gives {kind!r} a source, but the gate writes it. Leave it out.")
            if kind not in self.producers and source in self.producers.values():
                raise UsageError(f"the source {source!r} is the gate's own. Choose another name.")

    def open(self, session: str, source: str, private: Collection[str]) -> None:
        self.client.call(wire.Open(self._agent, session, source, tuple(private)), wire.Done)

    def close(self, session: str) -> None:
        try:
            self.client.call(wire.Close(self._agent, session), wire.Done)
        except GateError:
            log.warning("The gate missed the end of session %r, and will close it when it is back.", session)
        self.client.disconnect()

    def reset(self, session: str, episode: str, options: Mapping[str, object]) -> wire.Reset:
        return wire.Reset(self._agent, session, episode, Raw(encode_value(options, NO_REDACTION)))

    def end(self, session: str, episode: str) -> None:
        """Let go of an episode's body. Closing one can be slow, so an event loop does not wait for it."""
        request = wire.End(self._agent, session, episode)

        def send() -> None:
            with suppress(GateError):  # The body goes with its session at the latest.
                self.client.call(request, wire.Done)

        import asyncio  # Slow to import, and only an enforcing gate gets here.

        try:
            asyncio.get_running_loop().run_in_executor(None, send)
        except RuntimeError:
            send()

    def admit(self, forecast: bytes) -> wire.Admit:
        return wire.Admit(Raw(forecast), self._schema_sha256)

    def no_admission(self, session: str, episode: str, turn: int, source: str) -> wire.Admitted:
        """What a turn without a forecast has to show. The gate refuses it, and so puts it on record."""
        digests = _NOTHING_SHA256, _NOTHING_SHA256, self._schema_sha256
        return wire.Admitted(wire.Binding(self._agent, session, episode, turn, source, *digests), nonce="")

    def spend(self, admitted: wire.Admitted, action: object, links: Mapping[str, str | None]) -> wire.Spend:
        """States the action as it is now, so one that was changed after its forecast is refused."""
        binding = structs.replace(admitted.binding, candidate_sha256=self._digest(action))
        if not self.is_enforcing:
            return wire.Spend(binding, admitted.nonce)
        return wire.Spend(binding, admitted.nonce, Raw(encode_value(action, NO_REDACTION)), **links)

    def _digest(self, value: object) -> str:
        return sha256_hex(encode_value(value, self._redactor))


def result_of(done: wire.Done) -> Any:
    if done.error is not None:
        raise BodyError(f"The gate's body raised {done.error}")
    return load_canonical(bytes(done.result))
