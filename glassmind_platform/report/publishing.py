"""Writing the report, the badges and the card to files."""

import base64
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Final

from markupsafe import Markup

from glassmind_platform.errors import UsageError
from glassmind_platform.queries.status import AgentStatus
from glassmind_platform.report.card import capability_card
from glassmind_platform.report.files import replace_file, require_not_ours
from glassmind_platform.report.history import MARKS
from glassmind_platform.report.rendering import FOLDERS, render
from glassmind_platform.report.scope import Scope, capped
from glassmind_platform.report.sections import all_sections
from glassmind_platform.report.standing import MEANINGS, claims_badge, verdict_on
from glassmind_platform.workspace import Workspace

REPORT_NAME: Final = "report.html"
_AGENTS_NAMED = 3


@dataclass(frozen=True)
class Published:
    verdict: str
    report: Path
    badge: Path | None
    card: Path | None
    consensus_badge: Path | None
    agents: list[AgentStatus]


def publish(
    workspace: Workspace,
    *,
    agent: str | None = None,
    out: Path | None = None,
    badge: Path | None = None,
    card: Path | None = None,
    consensus_badge: Path | None = None,
) -> Published:
    """All files tell of the same moment. The lake is only read."""
    out, badge, card, consensus_badge = (
        path and path.absolute()
        for path in (out or workspace.home / REPORT_NAME, badge, card, consensus_badge)
    )
    assert out is not None
    if consensus_badge and not any(each.badge for each in all_sections()):
        raise UsageError("This installation lacks the diagnostics extension.\nLeave out --consensus-badge.")
    makers: list[tuple[str, Path | None, Callable[[Scope], str]]] = [
        ("--out", out, report_html),
        ("--badge", badge, lambda scope: claims_badge(scope.agents)),
        ("--card", card, capability_card),
        *((f"--{each.name}-badge", consensus_badge, each.badge) for each in all_sections() if each.badge),
    ]
    wanted = [(option, path, make) for option, path, make in makers if path is not None]
    taken: dict[Path, str] = {}
    for option, path, _ in wanted:
        require_not_ours(path)
        if (other := taken.setdefault(path.resolve(), option)) != option:
            raise UsageError(f"{path}: both {other} and {option} would write it.\nGive each its own file.")
    scope = Scope(workspace, agent)
    for option, path, make in wanted:
        content = make(scope).encode()
        try:
            replace_file(path, content)
        except OSError as error:
            raise UsageError(
                f"{path}: {error.strerror}.\nGive {option} a file that you can write to."
            ) from None
    return Published(verdict_on(scope.agents).sentence, out, badge, card, consensus_badge, scope.agents)


def report_html(scope: Scope) -> str:
    """One HTML file that needs no script and makes no request."""
    gathered = [(section, section.gather(scope)) for section in all_sections()]
    sheets = [sheet for folder in FOLDERS for sheet in sorted(folder.glob("*.css"))]
    style = "".join(sheet.read_text(encoding="utf-8") for sheet in sheets)
    return render(
        "page.html.jinja",
        scope=scope,
        agent_names=capped([agent.agent for agent in scope.agents], _AGENTS_NAMED),
        several_agents=len(scope.agents) > 1,
        verdict=verdict_on(scope.agents),
        sections=[(section, data) for section, data in gathered if data is not None],
        meanings=MEANINGS,
        marks=MARKS,
        style=Markup(style),
        style_sha256=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        version=version("glassmind-platform"),
    )
