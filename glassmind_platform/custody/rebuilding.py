"""Deriving every view again. It reads the audit log and adds nothing to it: no judgement, no signature."""

from glassmind_platform.errors import LakeError, UsageError
from glassmind_platform.lake.parts import read_parts, reading, writing
from glassmind_platform.lake.schema import RECEIPTS, TableSpec
from glassmind_platform.lake.table import Table
from glassmind_platform.receipts.canonical import sha256_hex
from glassmind_platform.views.catalog import View, all_views
from glassmind_platform.views.refresh import refresh
from glassmind_platform.workspace import Workspace, as_writer


@as_writer
def rebuild(workspace: Workspace) -> dict[str, int]:
    """The number of rows in each view."""
    require_lake(workspace)
    admitted = sum(progress.receipts for progress in workspace.state.sessions.values())
    if (held := workspace.table(RECEIPTS).row_count) < admitted:
        raise LakeError(
            f"{workspace.store.uri(RECEIPTS.name)}: the table has {held:,} rows, and the audit log admitted "
            f"{admitted:,}.\nRestore it from a backup. No view was changed."
        )
    _require_unedited_texts(workspace.table(RECEIPTS))
    return {view.table.name: refresh_or_replace(workspace, view, from_scratch=True) for view in all_views()}


def _require_unedited_texts(receipts: Table) -> None:
    """Or a rebuild would carry a forged receipt into every view."""
    for name in receipts.parts:
        rows = read_parts(receipts.store, RECEIPTS, [name], ["receipt_sha256", "canonical"]).drop_nulls(
            "canonical"
        )
        for receipt_id, text in rows.iter_rows():
            if sha256_hex(text.encode()) != receipt_id:
                raise LakeError(
                    f"{receipts.store.uri(RECEIPTS.name)}: the text of receipt {str(receipt_id)[:64]} was "
                    "changed.\nRestore the table from a backup. No view was changed."
                )


def require_lake(workspace: Workspace) -> None:
    if not workspace.state.size:
        raise UsageError(f"{workspace.store.root}: there is no lake yet.\n`glassmind run` makes one.")


def refresh_or_replace(workspace: Workspace, view: View, *, from_scratch: bool = False) -> int:
    """A sound table changes in one commit, so that readers never miss it. Any other is made anew."""
    if not _is_sound(workspace, view.table):
        store, name = workspace.store, view.table.name
        with writing(store, view.table):
            # Newest first: a crash then leaves an older version, and never a log without its start.
            for file in sorted(
                store.sizes(name), key=lambda each: (each.startswith("_"), each), reverse=True
            ):
                store.delete(name, file)
        workspace.forget()
    refresh(workspace, view, from_scratch=from_scratch)
    return workspace.table(view.table).row_count


def _is_sound(workspace: Workspace, spec: TableSpec) -> bool:
    try:
        table = Table(workspace.store, spec)
        with reading(workspace.store, spec):
            table.scan().select(next(iter(spec.columns))).null_count().collect(engine="streaming")
        table.mark("basis")
    except LakeError:
        return False
    return table.was_written and table.is_plain and table.has_its_schema
