"""Which keys a sceptic has reason to trust, given the few that they hold. No files, no clock.

Anyone who can write to the lake can add a key to its log, so being in the log earns a key nothing:

1. A pinned key is trusted, and so is each key that a trusted key endorsed.
2. Once the newest head is known to be a trusted key's, the log under it may be believed. A key that
   took the log over from another, or accepted it later, then vouches for that one too.
"""

from collections.abc import Collection, Iterable

from glassmind_platform.audit import events as ev
from glassmind_platform.receipts.signing import (
    SignatureError,
    SigningKey,
    decode_base64,
    encode_base64,
    verify_signature,
)


def endorse(key: SigningKey, successor: str, origin: str, log_size: int, log_root: str) -> ev.Endorsement:
    signature = key.sign(_handover(origin, log_size, log_root, successor))
    return ev.Endorsement(key.key_id, log_size, log_root, encode_base64(signature))


def endorsement_holds(added: ev.KeyAdded, origin: str) -> bool:
    by = added.endorsement
    if by is None:
        return False
    message = _handover(origin, by.log_size, by.log_root, added.key_id)
    try:
        return verify_signature(by.key_id, decode_base64(by.ed25519), message)
    except SignatureError:
        return False


def trusted_keys(
    pinned: Collection[str], events: Iterable[ev.Event], origin: str, head_signer: str
) -> set[str]:
    handovers, acceptances = [], []
    for event in events:
        if isinstance(event, ev.KeyAdded) and event.endorsement and endorsement_holds(event, origin):
            handovers.append((event.endorsement.key_id, event.key_id))
        elif isinstance(event, ev.KeyAccepted):
            acceptances.append((event.accepted_by, event.key_id))
    successors = _reachable(pinned, handovers)
    if head_signer not in successors:
        return successors
    return _reachable(successors, [*handovers, *acceptances, *((new, old) for old, new in handovers)])


def _reachable(start: Collection[str], links: Iterable[tuple[str, str]]) -> set[str]:
    vouched_for: dict[str, list[str]] = {}
    for voucher, key in links:
        vouched_for.setdefault(voucher, []).append(key)
    reached, waiting = set(start), list(start)
    while waiting:
        new = set(vouched_for.get(waiting.pop(), ())) - reached
        reached |= new
        waiting += new
    return reached


def _handover(origin: str, log_size: int, log_root: str, successor: str) -> bytes:
    return f"glassmind-key-handover-v1\n{origin}\n{log_size}\n{log_root}\n{successor}\n".encode()
