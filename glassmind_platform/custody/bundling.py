"""Exporting a claim as a bundle. It reads only, and needs no private key."""

import difflib
from collections.abc import Iterator

import msgspec
import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.standings import standings_of
from glassmind_platform.audit.state import ClaimRecord, State
from glassmind_platform.claims.statements import ClaimStatement
from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.proof.merkle import inclusion_proof, leaf_hash
from glassmind_platform.redaction.redactor import Redactor
from glassmind_platform.redaction.showing import shown
from glassmind_platform.text import plural
from glassmind_platform.verify.bundle_format import (
    BUNDLE_FORMAT,
    MAX_BUNDLE_BYTES,
    MAX_BUNDLE_ENTRIES,
    Bundle,
    BundledReceipt,
    ProvenEntry,
    ProvenStanding,
)
from glassmind_platform.verify.measuring import sessions_of
from glassmind_platform.views.blanking import blanked, links_of_rows
from glassmind_platform.views.refresh import groups_of
from glassmind_platform.workspace import Workspace

_ABOUT_KEYS = (ev.KeyAdded, ev.KeyAccepted, ev.KeyRevoked)


def export_bundle(workspace: Workspace, claim_id: str, agent: str | None = None) -> bytes:
    """Of the claim's newest signed statement, under the log's newest head."""
    log, state = workspace.ledger.log, workspace.state
    if any(workspace.lost_history()):
        raise GlassmindError(
            "This lake is an older copy, so a bundle could call a fallen claim live.\n"
            "Restore the newer lake, or else let `glassmind run` log the loss first."
        )
    record = _find_record(state, claim_id, agent)
    signed_at = max(each.position for each in state.entries_of(ev.ClaimAdded) if each.event == record.added)
    standings = standings_of(state)
    index = [(each.agent, each.claim_id) for each in standings].index(
        (record.terms.agent, record.terms.claim_id)
    )
    positions = sorted(set(_positions(state, record, signed_at)))
    if len(positions) > MAX_BUNDLE_ENTRIES:
        raise _too_large(claim_id, f"{MAX_BUNDLE_ENTRIES:,} audit events")
    hashes = [log.leaf_hash(position) for position in range(log.size)]
    bundle = Bundle(
        format=BUNDLE_FORMAT,
        signed_head=log.signed_head or "",
        standing=ProvenStanding(
            standings[index], index, _proof([leaf_hash(each.leaf()) for each in standings], index)
        ),
        entries=[
            ProvenEntry(log.leaf(position).decode(), _proof(hashes, position)) for position in positions
        ],
        receipts=list(_receipts(workspace, record.statement, signed_at)),
    )
    _require_no_secret(workspace, record.statement, positions, bundle.receipts)
    text = msgspec.json.encode(bundle) + b"\n"
    _require_room(len(text), claim_id)
    return text


def receipts_disclosed(text: bytes) -> int:
    return len(msgspec.json.decode(text, type=Bundle).receipts)


def _find_record(state: State, claim_id: str, agent: str | None) -> ClaimRecord:
    agents = [each for each in state.agents.values() if agent in (None, each.name)]
    holders = [each for each in agents if claim_id in each.records]
    if len(holders) > 1:
        names = ", ".join(each.name for each in holders)
        raise UsageError(f'Several agents have a claim "{claim_id}": {names}.\nChoose one with --agent.')
    if not holders:
        signed = {name for each in agents for name in each.records}
        nearest = ", ".join(difflib.get_close_matches(claim_id, signed, n=10, cutoff=0))
        remedy = f"Signed claims: {nearest}." if nearest else "`glassmind status` says what each claim lacks."
        raise UsageError(f'No claim "{claim_id}" has been adopted, so there is nothing signed.\n{remedy}')
    return holders[0].records[claim_id]


def _positions(state: State, record: ClaimRecord, signed_at: int) -> Iterator[int]:
    sessions = set(sessions_of(record.statement))
    reasons = [record.falsified] if record.falsified else record.changes
    yield from (signed_at, state.size - 1)
    for entry in state.entries:
        event = entry.event
        if (
            isinstance(event, _ABOUT_KEYS)
            or any(event is each for each in reasons)
            or (isinstance(event, ev.SnapshotLanded) and event.selfmodel_root == record.added.selfmodel_root)
            or (isinstance(event, ev.ReceiptsErased) and (event.agent, event.session) in sessions)
        ):
            yield entry.position
    if record.statement.min_assurance:
        # The config names the trusted gates, and much else, so it is shown only where it bears on the value.
        yield max(
            each.position for each in state.entries[:signed_at] if isinstance(each.event, ev.ConfigUsed)
        )


def _receipts(workspace: Workspace, statement: ClaimStatement, signed_at: int) -> Iterator[BundledReceipt]:
    state, size = workspace.state, 0
    late: dict[str, list[tuple[str, str]]] = {}
    for entry in state.entries[:signed_at]:
        for each in entry.event.signatures if isinstance(entry.event, ev.SignaturesAdmitted) else ():
            late.setdefault(each.receipt_sha256, []).append((each.sig_key, each.sig_ed25519))
    had_come = pl.col("batch") <= statement.evidence_through_batch
    for group in groups_of(state, sessions_of(statement)):
        rows = blanked(workspace.table(RECEIPTS).read(sessions=group, where=had_come), state.erased)
        rows = rows.sort("session", "source", "seq", "receipt_sha256")
        size += int(rows["canonical"].str.len_bytes().cast(pl.Int64).sum())
        _require_room(size, statement.claim_id)
        links = {
            row["receipt_sha256"]: row for row in links_of_rows(rows.filter(pl.col("canonical").is_null()))
        }
        for name, text, key, ed25519 in rows.select(
            "receipt_sha256", "canonical", "sig_key", "sig_ed25519"
        ).rows():
            first = [] if key is None else [(key, ed25519)]
            yield BundledReceipt(name, text, links.get(name), first + late.get(name, []))


def _require_no_secret(
    workspace: Workspace, statement: ClaimStatement, positions: list[int], receipts: list[BundledReceipt]
) -> None:
    """All of a bundle is hashed, so nothing in it can be redacted."""
    refusal = f'The bundle of claim "{statement.claim_id}" would show a secret, so none was written.'
    redactor, entries = workspace.redactor.outbound, workspace.state.entries
    if holding := [each for each in receipts if _shows_a_secret(each, redactor)]:
        if lasting := [each.id for each in holding if _is_named_by_a_secret(each, redactor)]:
            raise GlassmindError(
                f"{refusal} It is in a name, such as the episode's, of receipt {lasting[0]}.\n"
                "Erasing keeps names. Record the evidence under other names, and adopt the claim on that."
            )
        raise GlassmindError(
            f"{refusal} It is in {plural(len(holding), 'receipt')}.\n"
            "Replace the secret, erase the text for good, and bundle again. The claim stays as it is:\n"
            f"glassmind erase {' '.join(each.id for each in holding)}"
        )
    for position in positions:
        if shown(event := entries[position].event) != event:
            remedy = (
                "It is in the bundle only as the newest event. Bundle again after a run on new evidence."
                if position == len(entries) - 1
                else "The log cannot be erased. Take it out of glassmind.toml, and adopt the claim anew."
            )
            raise GlassmindError(f"{refusal} It is in audit event {position}.\n{remedy}")
    if shown(statement) != statement:
        raise GlassmindError(
            f"{refusal} It is in the signed claim.\nTake it out of glassmind.toml, and adopt the claim anew."
        )


def _shows_a_secret(receipt: BundledReceipt, redactor: Redactor) -> bool:
    if receipt.canonical is None:
        return _is_named_by_a_secret(receipt, redactor)
    return redactor.json_text(receipt.canonical) != receipt.canonical


def _is_named_by_a_secret(receipt: BundledReceipt, redactor: Redactor) -> bool:
    fields = receipt.links or msgspec.json.decode(receipt.canonical or "{}")
    names = [fields.get(name) for name in ("agent", "session", "source", "episode", "option_id")]
    return any(redactor.data(name) != name for name in names)


def _require_room(size: int, claim_id: str) -> None:
    if size > MAX_BUNDLE_BYTES:
        raise _too_large(claim_id, f"{MAX_BUNDLE_BYTES >> 20} MiB")


def _too_large(claim_id: str, limit: str) -> GlassmindError:
    return GlassmindError(
        f'The evidence of claim "{claim_id}" is over {limit}, more than a bundle holds.\n'
        "Give the auditor a copy of the lake, for `glassmind verify --key`."
    )


def _proof(leaf_hashes: list[bytes], index: int) -> list[str]:
    return [node.hex() for node in inclusion_proof(leaf_hashes, index)]
