"""Carrying an erasure through every file of the lake. It can be cut short anywhere, and begun again."""

from glassmind_platform.audit import events as ev
from glassmind_platform.custody.rebuilding import refresh_or_replace
from glassmind_platform.ingest.intake import admit_leftovers
from glassmind_platform.lake.schema import AUDIT_EVENTS, RECEIPTS
from glassmind_platform.views.blanking import blank_erased
from glassmind_platform.views.catalog import all_tables, all_views
from glassmind_platform.workspace import Workspace, as_writer


@as_writer
def finish_erasures(workspace: Workspace) -> None:
    if not workspace.state.is_erasing:
        return
    if workspace.state.format_version < ev.FORMAT_VERSION:
        workspace.log_config()
    admit_leftovers(workspace)
    blank_erased(workspace.table(RECEIPTS), workspace.state)
    for view in all_views():
        refresh_or_replace(workspace, view)
    for spec in all_tables().values():
        if spec is not AUDIT_EVENTS:
            workspace.table(spec).forget_history()
    workspace.decide([ev.ErasuresCompleted()])
