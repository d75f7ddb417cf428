"""Names for versions, made of what tells each from the others."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final

_MOST_SETTINGS: Final = 2
_LONGEST_VALUE: Final = 60
_SAYS_IT_ALL: Final = ("model", "models")


@dataclass(frozen=True)
class Version:
    number: int
    """From 1, in the order of its first evidence."""
    name: str

    def __str__(self) -> str:
        return f"#{self.number} {self.name}"


def name_versions(digests: Sequence[str], profiles: Mapping[str, Any]) -> dict[str, Version]:
    """By digest. A profile that was erased has only its digest for a name."""
    settings = {digest: dict(_settings(profiles.get(digest))) for digest in digests}
    keys = sorted({key for each in settings.values() for key in each})
    kinds = {key: len({each.get(key) for each in settings.values() if each}) for key in keys}
    ranked = sorted(keys, key=lambda key: (kinds[key] < 2, key not in _SAYS_IT_ALL, -kinds[key]))
    telling: list[str] = []
    for key in ranked:
        apart = [
            {tuple(each.get(k) for k in some) for each in settings.values()}
            for some in (telling, [*telling, key])
        ]
        if len(telling) < _MOST_SETTINGS and (not telling or len(apart[1]) > len(apart[0])):
            telling.append(key)

    def name(digest: str) -> str:
        own = settings[digest]
        said = ", ".join(_said(key, own[key]) for key in telling if key in own)
        return said or ("unnamed" if profiles.get(digest) == {} else f"profile {digest[:8]}")

    return {digest: Version(number, name(digest)) for number, digest in enumerate(digests, start=1)}


def _said(key: str, value: str) -> str:
    is_a_name = key in ("version", "versions") and any(letter.isalpha() for letter in value)
    return value if key in _SAYS_IT_ALL or is_a_name else f"{key} {value}"


def _settings(profile: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(profile, dict):
        for name, value in profile.items():
            yield from _settings(value, f"{key}.{name}" if key else name)
    elif isinstance(profile, list) and len(profile) == 1:
        yield from _settings(profile[0], key)
    elif profile is not None:
        text = profile if isinstance(profile, str) else json.dumps(profile, ensure_ascii=False)
        yield key or "profile", text if len(text) <= _LONGEST_VALUE else _ends_of(text)


def _ends_of(text: str) -> str:
    """The middle goes, since names tend to differ at their ends."""
    half = _LONGEST_VALUE // 2
    return f"{text[: half - 1]}…{text[-half:]}"
