"""Where to look for the cause of a claim's trouble: after the last evidence on which it held."""

from itertools import takewhile

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.lot import Lot
from glassmind_platform.audit.state import ClaimRecord, State


def last_good(state: State, record: ClaimRecord, trouble: Lot) -> Lot:
    """A stream takes some episodes to fall, so there the version in trouble never counts as good."""
    claim = record.terms
    evaluations = state.entries.newest_first(ev.ClaimEvaluated)
    for entry in takewhile(lambda each: each.position > record.adopted_on.position, evaluations):
        event = entry.event
        if (
            isinstance(event, ev.ClaimEvaluated)
            and (event.agent, event.claim_id) == (claim.agent, claim.claim_id)
            and event.finding in ("holds", "within_tolerance")
            and event.evidence_position is not None
            and event.evidence_position < trouble.position
        ):
            lot = state.lots[event.evidence_position]
            is_apart = lot.session != trouble.session
            if is_apart and (event.rule == "fixture" or lot.profile != trouble.profile):
                return lot
    return record.adopted_on
