"""Who is told. A URL may hold secrets, so everything but the sender knows a target by its name."""

import contextlib
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from glassmind_platform.config.operations import Alerts, Service
from glassmind_platform.errors import UsageError
from glassmind_platform.home import CONFIG_NAME
from glassmind_platform.receipts.canonical import sha256_hex

_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_SCHEME = re.compile(r"([a-z][a-z0-9]{1,15})://", re.IGNORECASE)
_PASSWORD = re.compile(r"(?<=://).*@|(?<=[?&])pass(?:word)?=[^&]*", re.IGNORECASE)

_last_good: dict[Path, Alerts] = {}


def name_targets(urls: Sequence[str]) -> dict[str, str]:
    """URLs as written, by name. A name outlasts reordering, and a change of password or environment."""
    targets: dict[str, str] = {}
    for url in dict.fromkeys(url.strip() for url in urls):
        scheme, variable = _SCHEME.match(url), _VARIABLE.match(url)
        label = scheme[1].lower() if scheme else variable[1] if variable else "url"
        # A password may be weak enough to guess from a digest, so it stays out of it.
        name = f"{label}-{sha256_hex(_PASSWORD.sub('', url).encode(errors='replace'))[:6]}"
        while name in targets:
            name += "+"
        targets[name] = url
    return targets


def expand(url: str) -> str:
    """With each `${NAME}` read from the environment."""
    for name in _VARIABLE.findall(url):
        if not os.environ.get(name, "").strip():
            raise UsageError(f"the environment variable {name} is not set. Set it where Glass Mind runs")
    return _VARIABLE.sub(lambda match: os.environ[match[1]].strip(), url)


def is_pager(url: str) -> bool:
    with contextlib.suppress(UsageError):  # Sending says which variable is not set.
        return expand(url).lower().startswith("pagerduty://")
    return False


def without_urls(text: str, settings: Alerts) -> str:
    """Another program's error may quote its environment."""
    urls = [*settings.urls, *filter(None, [settings.heartbeat])]
    values = [os.environ.get(name, "").strip() for url in urls for name in _VARIABLE.findall(url)]
    for secret in sorted((each for each in (*urls, *values) if len(each) >= 8), key=len, reverse=True):
        text = text.replace(secret, "[redacted]")
    return text


def remember(home: Path, settings: Alerts) -> None:
    _last_good[home] = settings


def salvage_settings(home: Path) -> Alerts:
    """Who to tell that the config is broken: the last targets that this process saw, else any legible."""
    if home in _last_good and _last_good[home].urls:
        return _last_good[home]
    for section in _legible_sections(home / CONFIG_NAME, "alerts"):
        with contextlib.suppress(ValidationError):
            return Alerts.model_validate(section)
        written = section.get("urls", section.get("url"))
        urls = [url for url in (written if isinstance(written, list) else [written]) if isinstance(url, str)]
        heartbeat = section.get("heartbeat")
        return Alerts(
            urls=list(filter(None, urls)), heartbeat=heartbeat or None if isinstance(heartbeat, str) else None
        )
    return _last_good.get(home, Alerts())


def salvage_address(home: Path) -> str | None:
    """`[service] url`, from a config that may be broken."""
    for section in _legible_sections(home / CONFIG_NAME, "service"):
        with contextlib.suppress(ValidationError):
            return Service(url=section.get("url")).url
    return None


def _legible_sections(path: Path, name: str) -> Iterator[dict[str, Any]]:
    """A section from the whole file, then from its own lines, dropping them one by one from the end."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return
    found = re.search(rf"^[ \t]*\[{name}\].*?(?=^[ \t]*\[|\Z)", text, re.MULTILINE | re.DOTALL)
    lines = found[0].splitlines() if found else []
    for attempt in (text, *("\n".join(lines[:end]) for end in range(len(lines), 1, -1))):
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(section := tomllib.loads(attempt).get(name), dict):
                yield section
