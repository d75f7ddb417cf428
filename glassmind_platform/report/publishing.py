"""Writing the pages, the badges and the card to files."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Final, NamedTuple

from glassmind_platform.errors import UsageError
from glassmind_platform.queries.status import AgentStatus
from glassmind_platform.report.card import capability_card
from glassmind_platform.report.export import export
from glassmind_platform.report.files import replace_file, require_not_ours
from glassmind_platform.report.pages import document, trouble_page
from glassmind_platform.report.rendering import moment
from glassmind_platform.report.scope import Scope
from glassmind_platform.report.sections import all_sections
from glassmind_platform.report.standing import COLOURS, badge_svg, claims_badge, verdict_on
from glassmind_platform.workspace import Workspace

REPORT_NAME: Final = "report.html"


@dataclass(frozen=True)
class Published:
    verdict: str
    report: Path
    badge: Path | None
    card: Path | None
    consensus_badge: Path | None
    agents: list[AgentStatus]


class _File(NamedTuple):
    option: str
    path: Path
    make: Callable[[Scope], str]
    instead: Callable[[], str]
    """What stands there after a failure."""


def publish(
    workspace: Workspace | Callable[[], Workspace],
    *,
    home: Path | None = None,
    agent: str | None = None,
    out: Path | None = None,
    badge: Path | None = None,
    card: Path | None = None,
    consensus_badge: Path | None = None,
) -> Published:
    """All files tell of the same moment, or else say that they could not be made. The lake is only read.

    Given a way to open the workspace at `home`, a failure to open it counts too.
    """
    home = workspace.home if isinstance(workspace, Workspace) else home or Path()
    out = (out or home / REPORT_NAME).absolute()
    badge, card, consensus_badge = (path and path.absolute() for path in (badge, card, consensus_badge))
    files = _files(out, badge, card, consensus_badge)
    try:
        scope = Scope(workspace if isinstance(workspace, Workspace) else workspace(), agent)
        for file, content in [(file, file.make(scope)) for file in files]:
            _write(file, content)
    except BaseException:
        for file in files:
            _withdraw(file)
        raise
    return Published(verdict_on(scope.agents).sentence, out, badge, card, consensus_badge, scope.agents)


def _files(out: Path, badge: Path | None, card: Path | None, consensus_badge: Path | None) -> list[_File]:
    drawn = [(each.name, each.badge) for each in all_sections() if each.badge]
    if consensus_badge and not drawn:
        raise UsageError("This installation lacks the diagnostics extension.\nLeave out --consensus-badge.")
    files = [_File("--out", out, export, _no_page)]
    if badge:
        files.append(_File("--badge", badge, lambda scope: claims_badge(scope.agents), _no_badge("claims")))
    if card:
        files.append(_File("--card", card, capability_card, _no_card))
    if consensus_badge:
        files += [_File(f"--{name}-badge", consensus_badge, make, _no_badge(name)) for name, make in drawn]
    taken: dict[Path, str] = {}
    for option, path, *_ in files:
        require_not_ours(path)
        if (other := taken.setdefault(path.resolve(), option)) != option:
            raise UsageError(f"{path}: both {other} and {option} would write it.\nGive each its own file.")
    return files


def _write(file: _File, content: str) -> None:
    try:
        replace_file(file.path, content.encode())
    except OSError as error:
        remedy = f"Give {file.option} a file that you can write to."
        raise UsageError(f"{file.path}: {error.strerror}.\n{remedy}") from None


def _withdraw(file: _File) -> None:
    """An old file must not pass for the news. It is written in place, which a full disk still allows."""
    with suppress(OSError):
        if file.path.is_file():
            file.path.write_bytes(file.instead().encode())


def _no_page() -> str:
    """The cause stays in the terminal, since the file may be public."""
    words = "So it is not known how the claims stand. `glassmind report` says why, to whoever runs it."
    page = trouble_page(
        "The report could not be made", words, datetime.now(UTC), tone="warning", is_live=False
    )
    return document([page], is_live=False)


def _no_badge(label: str) -> Callable[[], str]:
    return lambda: badge_svg(label, "unknown, the report failed", COLOURS["warning"])


def _no_card() -> str:
    failed = f"**The claims could not be read** on {moment(datetime.now(UTC))}"
    return f"## Capability claims\n\n{failed}, so it is not known how they stand.\n"
