"""`glassmind run --dry-run`: what would be read, with or without a workspace."""

from dataclasses import replace
from pathlib import Path

from glassmind_platform.cli.output import note, print_json, say, table
from glassmind_platform.errors import UsageError
from glassmind_platform.home import CONFIG_NAME, LOCK_NAME, find_home
from glassmind_platform.importers import ImportOptions
from glassmind_platform.ingest.files import Source, files_under
from glassmind_platform.ingest.held import keeping_of
from glassmind_platform.ingest.preview import FilePreview, preview_files
from glassmind_platform.ingest.reader import known_names
from glassmind_platform.redaction.showing import shown
from glassmind_platform.text import count_of, figure, interval
from glassmind_platform.traces.spans import Keeping
from glassmind_platform.workspace import Workspace

_EXIT_REFUSED = 6


def dry_run(source: Source, home: Path | None, as_json: bool) -> int:
    if not source.paths:
        raise UsageError(
            "--dry-run needs a file or a folder.\nName one, as in `glassmind run --dry-run inbox`."
        )
    options = ImportOptions(source.agent, source.suite, source.profile, run=source.run)
    own: set[Path] = set()
    keeping = Keeping(options.redactor)
    gate_keys: list[str] = []
    if find_home(home):
        workspace = Workspace.open(home)
        agents, suites = known_names(workspace)
        known = workspace.state.sessions
        options = replace(
            options, redactor=workspace.redactor, known_sessions=known, agents=agents, suites=suites
        )
        own = {Path(workspace.store.root).resolve(), workspace.home / CONFIG_NAME, workspace.home / LOCK_NAME}
        keeping, gate_keys = keeping_of(workspace), list(workspace.config.trust.gate_keys)
    previews = preview_files(files_under(source.paths, own), options, keeping, gate_keys)
    exit_code = _EXIT_REFUSED if any(each.refusal for each in previews) else 0
    if as_json:
        print_json({"files": previews, "exit_code": exit_code})
        return exit_code
    for preview in previews:
        _show(shown(preview.file), preview)
    say("Nothing was written.")
    return exit_code


def _show(name: str, preview: FilePreview) -> None:
    if preview.refusal:
        note(f"{name}{f':{preview.line}' if preview.line else ''} would be refused: {preview.refusal}")
        return
    formats = ", ".join(sorted({session.format for session in preview.sessions}))
    say((name, "bold"), f": {formats or 'holds no results of its own'}")
    for notice in preview.notices:
        note(f"{name}: {notice}")
    rows = []
    for session in preview.sessions:
        names = [shown(session.agent), shown(session.suite)]
        remark = "taken in before" if session.repeated else session.flaw or ""
        rows += [
            [
                *names,
                shown(metric),
                figure(each.value),
                interval(each.low, each.high),
                count_of(each.n, each.n_missing),
                remark,
            ]
            for metric, each in session.metrics.items()
        ] or [[*names, "(none)", "", "", "", remark]]
    if rows:
        table(["agent", "suite", "metric", "value", "95% interval", "n", ""], rows)
    say()
