"""The pages. Each is a module here, whose `gather` gives the template of the same name its values.

The service shows one at a time, and `report` puts many in one file. Only their links differ.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib.metadata import version
from typing import Any, Final

from markupsafe import Markup

from glassmind_platform.report.history import MARKS
from glassmind_platform.report.links import OVERVIEW, Address, address_of
from glassmind_platform.report.pages import (
    agent,
    claim,
    compare,
    diagnostics,
    episode,
    episodes,
    health,
    overview,
)
from glassmind_platform.report.pages.visit import Visit
from glassmind_platform.report.rendering import assets, content_policy, render
from glassmind_platform.report.scope import Scope
from glassmind_platform.report.standing import COLOURS, MEANINGS

PAGES: Final[dict[str, Callable[[Visit], dict[str, Any]]]] = {
    OVERVIEW: overview.gather,
    "agent": agent.gather,
    "claim": claim.gather,
    "episodes": episodes.gather,
    "episode": episode.gather,
    "compare": compare.gather,
    "health": health.gather,
    "diagnostics": diagnostics.gather,
}


@dataclass(frozen=True)
class Page:
    title: str
    tone: str
    html: Markup


def page_at(
    scope: Scope,
    address: Address,
    lead_to: Callable[[Address], str],
    notices: Sequence[str] = (),
    *,
    is_in_doubt: bool = False,
) -> Page:
    """`lead_to` makes the target of each link. A page in doubt is never green. Raises `NotFoundError`."""
    values = {"scope": scope, "several_agents": len(scope.agents) > 1}
    values |= PAGES[address.page](Visit(scope, dict(address.query)))
    if is_in_doubt and values.get("tone") == "live":
        values["tone"] = "warning"
    return _page(address, values | {"now": scope.now, "is_live": scope.is_live, "notices": notices}, lead_to)


def trouble_page(title: str, words: str, now: datetime, *, tone: str, is_live: bool = True) -> Page:
    """It needs no lake, and says nothing of any claim."""
    values = {"title": title, "words": words, "tone": tone, "now": now, "is_live": is_live, "notices": ()}
    return _page(Address("trouble"), values, lambda address: address.url)


def document(pages: Sequence[Page], *, is_live: bool, left_out: Mapping[str, int] | None = None) -> str:
    style, script = assets()
    return render(
        "document.html.jinja",
        pages=pages,
        is_live=is_live,
        left_out=left_out or {},
        colour=COLOURS.get(pages[0].tone, COLOURS["unclaimed"]),  # type: ignore[call-overload]
        style=style,
        script=script,
        policy=content_policy(),
        version=_version(),
    )


def _page(address: Address, values: dict[str, Any], lead_to: Callable[[Address], str]) -> Page:
    def link(page: str, query: Mapping[str, object] | None = None, **more: object) -> Markup:
        return Markup.escape(lead_to(address_of(page, {**(query or {}), **more})))

    values = {"tone": "unclaimed", "marks": MARKS, "meanings": MEANINGS} | values
    html = render("page.html.jinja", **values, page=address.page, here=address.anchor, link=link)
    return Page(values["title"], values["tone"], Markup(html))


@cache
def _version() -> str:
    return version("glassmind-platform")
