"""Evidence is judged once, so a command that is given the same input again is told what was found then."""

from collections.abc import Mapping, Sequence
from typing import Final

from glassmind_platform.audit import events as ev
from glassmind_platform.claims.statements import hash_of
from glassmind_platform.ingest.intake import Intake
from glassmind_platform.queries.status import EXIT_CODES
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.workspace import Workspace

_REASONS_KEPT: Final = 5


def judge_input_once(
    workspace: Workspace,
    intake: Intake,
    found: Mapping[int, Sequence[str]],
    code_of_claims: int,
    snapshot: bool,
) -> ev.InputJudged | None:
    """Log what this run `found`, by exit code. Returns what an earlier one found in the same input."""
    state = workspace.state

    def key(code: int) -> str:
        # Asking for a snapshot after a fall is another command: the way back.
        is_way_back = snapshot and code in (EXIT_CODES["falsified"], EXIT_CODES["stale"])
        return digest(
            [intake.input_sha256, intake.was_named, intake.is_history, is_way_back, hash_of(state.config)]
        )

    # Files stay in the inbox, and are no news once something else has happened.
    since = -1 if intake.was_named else state.entries.last_position(ev.SnapshotLanded, ev.EvidenceAdmitted)
    before = {
        f"{each.exit_code} {each.input_sha256}": each for each in state.events_of(ev.InputJudged, since)
    }
    for code, reasons in sorted(found.items()):
        if (earlier := before.get(f"{code} {key(code)}")) and not intake.taken:
            return None if reasons else earlier
        if reasons and code <= (code_of_claims or code):
            kept = tuple(reasons[:_REASONS_KEPT])
            workspace.decide([ev.InputJudged(input_sha256=key(code), exit_code=code, reasons=kept)])
            return None
    return None
