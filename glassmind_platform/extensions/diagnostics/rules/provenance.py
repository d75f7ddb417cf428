"""Packets as W3C PROV.

A turn is an activity that generates its receipts. A receipt is an entity, attributed to its source
and derived from the receipts that it cites. The packet is an entity derived from them all.
"""

from collections.abc import Iterable
from typing import Any, Final
from urllib.parse import quote

from prov.model import ProvDocument

from glassmind_platform.extensions.diagnostics.rules.record import TurnRecord, findings_of
from glassmind_platform.rows import TURN_KEY

_CITATIONS: Final = ("commitment_sha256", "critic_attestation_sha256", "action_sha256", "afterstate_sha256")


def provenance_of(records: Iterable[TurnRecord]) -> ProvDocument:
    document = ProvDocument()
    document.add_namespace("gm", "urn:glassmind:")
    agents: set[str] = set()

    def agent(name: str, label: str) -> bool:
        is_new = name not in agents
        if is_new:
            agents.add(name)
            document.agent(
                name, {"prov:type": document.valid_qualified_name("prov:SoftwareAgent"), "prov:label": label}
            )
        return is_new

    for record in records:
        key = [record.packet[name] for name in TURN_KEY]
        owner = _name("agent", key[0])
        agent(owner, key[0])
        for source in dict.fromkeys(said.source for said in record.receipts.values()):
            if agent(_name("source", key[0], source), source):
                document.actedOnBehalfOf(_name("source", key[0], source), owner)
        _add_turn(document, record, key, owner)
    return document


def _add_turn(document: ProvDocument, record: TurnRecord, key: list[Any], owner: str) -> None:
    def typed(kind: str) -> tuple[str, Any]:
        return "prov:type", document.valid_qualified_name(f"gm:{kind.title()}")

    times = [said.at for said in record.receipts.values() if said.at]
    turn = document.activity(
        _name("turn", *key), min(times, default=None), max(times, default=None), [typed("turn")]
    )
    document.wasAssociatedWith(turn, owner)
    findings = [
        (f"gm:{name}", each)
        for name, value in findings_of(record).items()
        for each in (value if isinstance(value, list) else [value])
    ]
    packet = document.entity(_name("packet", *key), [typed("packet"), *findings])
    ids = {said.id for said in record.receipts.values()}
    for kind, said in record.receipts.items():
        receipt = document.entity(_name("receipt", said.id), [typed(kind)])
        document.wasGeneratedBy(receipt, turn, said.at)
        document.wasAttributedTo(receipt, _name("source", key[0], said.source))
        document.wasDerivedFrom(packet, receipt)
        for cited in (record.body(kind).get(field) for field in _CITATIONS):
            if isinstance(cited, str) and cited in ids:
                document.wasDerivedFrom(receipt, _name("receipt", cited))


def _name(kind: str, *parts: object) -> str:
    return "/".join([f"gm:{kind}", *(quote(str(part), safe="") for part in parts)])
