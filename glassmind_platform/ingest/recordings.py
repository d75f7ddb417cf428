"""A build's own receipts, through the same views as the lake's, in memory."""

from collections.abc import Sequence
from typing import Any

from glassmind_platform.audit.events import ConfigUsed
from glassmind_platform.builds.results import CUT_SHORT, RECORDED, Episode, Session
from glassmind_platform.receipts.canonical import load_canonical
from glassmind_platform.redaction.redactor import Redactor
from glassmind_platform.redaction.showing import shown_name
from glassmind_platform.rows import frame_of_lines
from glassmind_platform.views.evidence import EPISODES, SESSIONS
from glassmind_platform.views.inputs import MemoryInputs, derive_in_memory

_FLAWS = {"gapped": "some of its receipts are lost", "unclosed": "a session never closed"}
_OPENING = {"suite": "suite_definition"} | {
    name: name for name in ("profile", "verifier", "conditions", "tags")
}


def recorded_sessions(
    lines: Sequence[bytes], gate_keys: Sequence[str], redactor: Redactor
) -> tuple[dict[tuple[str, str], Session], list[str]]:
    """With a sentence for each session that does not say what it is about. Another writer may not redact."""
    config = ConfigUsed(trusted_gate_keys=tuple(sorted(gate_keys)))
    inputs = MemoryInputs(config, [], {"receipts": frame_of_lines(lines)})
    sessions, unopened = {}, []
    for row in derive_in_memory(SESSIONS, inputs).sort("started_at", "session").iter_rows(named=True):
        if row["opened"]:
            opening = {name: load_canonical(row[column]) for name, column in _OPENING.items() if row[column]}
            flaw = CUT_SHORT if row["partial"] else _FLAWS.get(row["state"])
            session = Session(shown_name(row["agent"], redactor), RECORDED, redactor.data(opening), flaw=flaw)
            sessions[row["agent"], row["session"]] = session
        else:
            unopened.append(f"session {row['session']} has no session_open receipt; give its other files too")
    for row in derive_in_memory(EPISODES, inputs).sort("position").iter_rows(named=True):
        if found := sessions.get((row["agent"], row["session"])):
            found.episodes.append(_episode(row, redactor))
    return sessions, unopened


def _episode(row: dict[str, Any], redactor: Redactor) -> Episode:
    scores = {shown_name(each["metric"], redactor): each["value"] for each in row["scores"]}
    tags = row["tags"] and redactor.json_text(row["tags"])
    name = shown_name(row["episode"], redactor)
    return Episode(name, row["status"], scores, tags, row["units"], row["assurance"], row["ended_by"])
