"""The report: one HTML file that needs no script and makes no request."""

import base64
import hashlib
from importlib.metadata import version

from markupsafe import Markup

from glassmind_platform.report.history import MARKS
from glassmind_platform.report.rendering import FOLDERS, render
from glassmind_platform.report.scope import Scope, capped
from glassmind_platform.report.sections import all_sections
from glassmind_platform.report.verdict import MEANINGS, verdict_on

_AGENTS_NAMED = 3


def report_html(scope: Scope) -> str:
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
