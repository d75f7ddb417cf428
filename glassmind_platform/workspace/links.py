"""Where a workspace's pages are, for alerts and Dagster to link to."""

from contextlib import suppress
from pathlib import Path
from typing import Final
from urllib.parse import urlencode

from glassmind_platform.workspace import PRIVATE_FOLDER, Workspace

OTLP_PORT: Final = 4318
_LAST_URL: Final = "service-url"


def remember_url(workspace: Workspace, url: str) -> None:
    workspace.private(_LAST_URL).write_text(url)


def base_url(home: Path, configured: str | None) -> str:
    """The config's address, or else where the service last listened."""
    with suppress(OSError):
        configured = configured or (home / PRIVATE_FOLDER / _LAST_URL).read_text()
    return configured or f"http://127.0.0.1:{OTLP_PORT}"


def page_url(workspace: Workspace, page: str = "", **query: str) -> str:
    return f"{base_url(workspace.home, workspace.config.service.url)}/{page}?{urlencode(query)}".rstrip("?")


def claim_url(workspace: Workspace, agent: str, claim_id: str) -> str:
    return page_url(workspace, "claim", agent=agent, id=claim_id)
