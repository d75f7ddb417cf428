"""The re-evaluation harness: running a suite's command, so that its output becomes fresh evidence.

A command runs without the lake's lock, for as long as it needs. The audit log then names its output
folder, and the next ingest reads it, so a crash in between loses nothing.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import uuid
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Final

from glassmind_platform.audit import events as ev
from glassmind_platform.config.model import SuiteBlock
from glassmind_platform.importers import ImportOptions, RefusedFileError, import_file
from glassmind_platform.ingest.files import Source, find_files
from glassmind_platform.reading.fields import USAGE_METRICS
from glassmind_platform.receipts.parsing import parse_receipt
from glassmind_platform.receipts.receipt import IMPORT_SOURCE_PREFIX, Outcome
from glassmind_platform.workspace import Workspace, as_writer
from glassmind_platform.workspace.keys import KEY_VARIABLE

_DAY: Final = 86_400
_LOG_BLOCK_BYTES: Final = 2**24
_SAYS_TESTS_FAILED: Final = {1: "junit", 100: "promptfoo"}
"""Exit codes with which a harness reports failing tests, and the format that it then writes."""


def due_suites(workspace: Workspace) -> list[str]:
    """Those whose `every` has passed. The default is a day, or half of the shortest horizon on the suite."""
    last_ran = {
        each.event.suite: each.at
        for each in workspace.state.entries_of(ev.SuiteRan)
        if isinstance(each.event, ev.SuiteRan)
    }
    claims, due = workspace.settings().claims, []
    for name, block in workspace.config.suite.items():
        halves = [
            claim.horizon_seconds / 2 for claim in claims if claim.suite == name and claim.horizon_seconds
        ]
        every = timedelta(seconds=block.every or min([_DAY, *halves]))
        if name not in last_ran or workspace.clock() >= last_ran[name] + every:
            due.append(name)
    return due


def run_suites(workspace: Workspace, names: list[str]) -> list[ev.SuiteRan]:
    ran = []
    for name in names:
        block = workspace.config.suite[name]
        for agent in _agents_for(workspace, name, block):
            workspace.watcher.notice(f"Running the command of suite {name}.")
            run = f"{workspace.clock():%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}"
            failure = _run_command(workspace, block, agent, _output_folder(workspace, run))
            profile = workspace.redactor.data(block.profile)
            ran.append(ev.SuiteRan(run=run, suite=name, agent=agent, profile=profile, failure=failure))
            _log(workspace, ran[-1])
    if ran:
        with contextlib.suppress(OSError):  # `glassmind upkeep` says what is in the way.
            delete_old_output(workspace)
    return ran


def old_output(workspace: Workspace) -> list[Path]:
    """Folders and logs. Output that no run has read stays, however old."""
    schedule, unread = workspace.config.schedule, {source.run for source in unread_outputs(workspace)}
    cutoff = workspace.clock().timestamp() - schedule.keep_suite_output
    most = schedule.most_kept("keep_suite_output")
    surplus = {each.run for each in list(workspace.state.events_of(ev.SuiteRan))[:-most]} if most else set()
    paths = (path for path in sorted(workspace.private("suite-runs").glob("*")) if path.stem not in unread)
    return [path for path in paths if path.stem in surplus or path.lstat().st_mtime < cutoff]


def delete_old_output(workspace: Workspace) -> int:
    """Returns of how many commands."""
    for path in (paths := old_output(workspace)):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    return len({path.stem for path in paths})


def unread_outputs(workspace: Workspace) -> list[Source]:
    read = {run for event in workspace.state.events_of(ev.SuiteOutputRead) for run in event.runs}
    unread = (
        each for each in workspace.state.events_of(ev.SuiteRan) if not each.failure and each.run not in read
    )
    sources = (
        Source(
            [_output_folder(workspace, each.run)],
            each.agent,
            each.suite,
            each.profile,
            each.run,
            is_output=True,
        )
        for each in unread
    )
    # The command may have run on another machine that shares the lake.
    return [source for source in sources if source.paths[0].is_dir()]


@as_writer
def _log(workspace: Workspace, ran: ev.SuiteRan) -> None:
    workspace.decide([ran])


def _output_folder(workspace: Workspace, run: str) -> Path:
    return workspace.private("suite-runs") / run


def _agents_for(workspace: Workspace, name: str, block: SuiteBlock) -> list[str | None]:
    """Whose evidence the output is. None leaves that to the output itself."""
    claiming = (
        [block.agent]
        if block.agent
        else sorted({each.agent for each in workspace.config.claim if each.suite == name})
    )
    runs_for_each = any("{agent}" in argument for argument in block.command)
    return [*claiming] if len(claiming) == 1 or (claiming and runs_for_each) else [None]


def _run_command(workspace: Workspace, block: SuiteBlock, agent: str | None, out: Path) -> str | None:
    """Why the command failed, or None."""
    command = [each.replace("{out}", str(out)).replace("{agent}", agent or "") for each in block.command]
    environment = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
    log = out.with_suffix(".log")
    try:
        out.mkdir(parents=True)
        log.touch(mode=0o600)
        with log.open("wb") as output:
            process = subprocess.Popen(
                command,
                cwd=workspace.home,
                env=environment | {"GLASSMIND_HOME": str(workspace.home)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
    except (OSError, ValueError) as error:
        return workspace.redactor.text(
            f"{command[0]} could not be started: {getattr(error, 'strerror', error)}"
        )
    see_log = f"its output is in {log.relative_to(workspace.home)}"
    try:
        code = process.wait(block.timeout)
    except subprocess.TimeoutExpired:
        return f"the command ran past its timeout of {block.timeout:g} s; {see_log}"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        _redact_log(workspace, log)
    found = find_files(workspace, Source([out], is_output=True))
    files = [file.path for file in found if file.path.is_file() and file.path.stat().st_size]
    if not _ended_well(block, code, files):
        return f"the command exited with code {code}; {see_log}"
    if not files and any("{out}" in argument for argument in block.command):
        return f"the command wrote nothing into {{out}}; {see_log}"
    return None


def _redact_log(workspace: Workspace, log: Path) -> None:
    """A harness prints its settings, and CI keeps such files."""
    draft = log.with_suffix(".new")
    try:
        draft.touch(mode=0o600)
        with log.open("rb") as raw, draft.open("wb") as redacted:
            while lines := raw.readlines(_LOG_BLOCK_BYTES):
                text = workspace.redactor.text(b"".join(lines).decode(errors="surrogateescape"))
                redacted.write(text.encode(errors="surrogateescape"))
        draft.replace(log)
    except OSError:  # The evidence is worth more than the log.
        for each in (draft, log):
            each.unlink(missing_ok=True)


def _ended_well(block: SuiteBlock, code: int, files: list[Path]) -> bool:
    """Failing tests are evidence, though their harness exits with an error code."""
    if block.ok_exit_codes is not None:
        return code in block.ok_exit_codes
    source = f"{IMPORT_SOURCE_PREFIX}{_SAYS_TESTS_FAILED.get(code)}"
    return code == 0 or (
        code in _SAYS_TESTS_FAILED and any(each == source for each in _sources_of_failures(files))
    )


def _sources_of_failures(files: list[Path]) -> Iterator[str]:
    for path in files:
        with contextlib.suppress(RefusedFileError):
            for line in import_file(path, ImportOptions(agent="any")) or ():
                receipt = parse_receipt(line)[2]
                if isinstance(receipt, Outcome):
                    scores = [
                        value for name, value in receipt.body.scores.items() if name not in USAGE_METRICS
                    ]
                    if receipt.body.status == "errored" or 0 in scores:
                        yield receipt.source
