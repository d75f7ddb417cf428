"""Carrying an erasure through every file of the lake. It can be cut short anywhere, and begun again."""

from glassmind_platform.audit import events as ev
from glassmind_platform.custody.rebuilding import refresh_or_replace
from glassmind_platform.lake.schema import AUDIT_EVENTS, RECEIPTS
from glassmind_platform.views.blanking import blank_erased
from glassmind_platform.views.catalog import TABLES, VIEWS
from glassmind_platform.workspace import Workspace


def finish_erasures(workspace: Workspace) -> None:
    if not workspace.state.is_erasing:
        return
    blank_erased(workspace.table(RECEIPTS), workspace.state)
    for view in VIEWS:
        refresh_or_replace(workspace, view)
    for spec in TABLES.values():
        if spec is not AUDIT_EVENTS:
            workspace.table(spec).forget_history()
    workspace.decide([ev.ErasuresCompleted()])
