"""The pages as one file. It follows their links, worst first, until it is full."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Final

from markupsafe import Markup

from glassmind_platform.report.links import OVERVIEW, Address, NotFoundError
from glassmind_platform.report.pages import Page, document, page_at
from glassmind_platform.report.scope import Scope

MOST_PAGES: Final = {
    OVERVIEW: 1,
    "health": 1,
    "diagnostics": 1,
    "agent": 30,
    "claim": 100,
    "episodes": 40,
    "compare": 30,
    "episode": 100,
}
"""Of each kind, in the order in which they are made."""
MOST_BYTES: Final = 8_000_000
_FOLLOWED_FROM_A_PAGE: Final = {"episodes": 3, "compare": 2, "episode": 4}
_LINK: Final = re.compile(r' href="#((?:{})-[0-9a-f]{{10}})"'.format("|".join(MOST_PAGES)))


def export(scope: Scope) -> str:
    """It needs no script, and makes no request. A name whose page is left out is no link."""
    linked: dict[str, dict[Address, bool]] = {kind: {} for kind in MOST_PAGES}
    linked[OVERVIEW][Address(OVERVIEW)] = True
    pages: dict[Address, Page | None] = {}
    made: Counter[str] = Counter()
    size = 0

    def make(address: Address) -> Page:
        followed: dict[str, set[Address]] = {}

        def lead_to(target: Address) -> str:
            if target.page == "diagnostics":
                target = Address(target.page)
            own = followed.setdefault(target.page, set())
            is_early = len(own) < _FOLLOWED_FROM_A_PAGE.get(target.page, 10**6) and address.page != "episode"
            if target.query and is_early and "start" not in dict(target.query):
                own.add(target)
            known = linked[target.page]
            known[target] = known.get(target, False) or target in own or not target.query
            return f"#{target.anchor}"

        return page_at(scope, address, lead_to)

    def waiting() -> Address | None:
        for kind in (kind for kind, most in MOST_PAGES.items() if made[kind] < most):
            for address, is_wanted in linked[kind].items():
                if is_wanted and address not in pages and (size < MOST_BYTES or not address.query):
                    return address
        return None

    while address := waiting():
        pages[address] = None
        with suppress(NotFoundError):  # An erased episode keeps its place in a list.
            page = pages[address] = make(address)
            made[address.page] += 1
            size += len(page.html)
    kept = {address.anchor: page for address, page in pages.items() if page}
    left_out = {kind: sum(each.anchor not in kept for each in linked[kind]) for kind in MOST_PAGES}

    def unlinked(page: Page) -> Page:
        return replace(page, html=Markup(_LINK.sub(lambda link: link[0] * (link[1] in kept), str(page.html))))

    return document([*map(unlinked, kept.values())], is_live=False, left_out=left_out)
