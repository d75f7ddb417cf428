"""Which tags make slices, and what a lock may say of a sample: never a prompt or an answer."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, Final

from glassmind_platform.builds.lock import Sample
from glassmind_platform.claims.claim import as_choices
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.receipts.receipt import ASSERTIONS_TAG

Label = tuple[str, str | int | float | bool]
"""A tag with one of its values."""

_CONTENT: Final = re.compile(
    r"(prompt|question|query|instruction|input|context|passage|document|text|content|message|body|"
    r"answer|output|response|reply|completion|generation|prediction|pred|actual|choice|solution|target|"
    r"expected|reference|gold|truth|label|ideal|reason|reasoning|rationale|explanation|feedback|comment)"
    r"s?[^a-z]*$"
)
_OUTCOME: Final = re.compile(r"result|outcome|status|state|flaky|spans|error_spans|(model|tool)_calls")
_CATEGORY: Final = re.compile(
    r"(^|[^a-z])(category|categories|topic|subject|domain|difficulty|level|language|lang|locale|type|kind|"
    r"group|slice|split|subset|tags?|repo)$"
)
_SCALARS: Final = (str, int, float)
_FEWEST_ALIKE: Final = 5
_MOST_WORDS: Final = 6
_SPELLED_VARIABLE: Final = re.compile(r"[^=]+=")
_PLAIN_ID: Final = re.compile(r"row \d+|[\w.:/#@|\[\]-]{1,200}", re.ASCII)
_WITH_TITLES: Final = ("junit", "deepeval")


def stored_id(name: str, format_name: str) -> str:
    """A digest, where the name may be a prompt or a part of one."""
    if format_name == "promptfoo":  # A test without a description is named by its variables.
        is_content = bool(_SPELLED_VARIABLE.match(name))
    elif format_name == "table":  # Its rows may go by their questions, however short.
        is_content = not _PLAIN_ID.fullmatch(name)
    else:
        is_content = format_name not in _WITH_TITLES and not _is_short(name)
    return f"test [{digest(name)[:12]}]" if is_content else name


def labels_of(tags: Mapping[str, Any]) -> Iterator[Label]:
    for name, values in tags.items():
        for value in as_choices(values):
            if isinstance(value, _SCALARS):
                yield name, value


def slices_of(samples: Collection[Sample], format_name: str) -> set[Label]:
    """The labels that sort samples into groups, as opposed to what they were asked or how they did."""
    is_promptfoo = format_name == "promptfoo"
    marks = {f"has_{name.partition('=')[0]}" for name in {name for each in samples for name in each.scores}}
    # It has each test again for every provider and prompt, so tests are counted within one such column.
    counts = Counter(
        (is_promptfoo and f"{sample.tags.get('provider')} {sample.tags.get('prompt_number')}", label)
        for sample in samples
        for label in labels_of(sample.tags)
    )
    least = _FEWEST_ALIKE if is_promptfoo else 1  # Its `topic` may be what a prompt asks about.
    return {
        (name, value)
        for (_, (name, value)), count in counts.items()
        if count >= max(least, _fewest_alike(name)) and _is_short(str(value)) and name not in marks
    }


def tags_of(labels: Iterable[Label]) -> dict[str, Any]:
    grouped: dict[str, list[Any]] = {}
    for name, value in sorted(set(labels), key=str):
        grouped.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in grouped.items()}


def names_content(name: str) -> bool:
    return _CONTENT.search(_in_snake_case(name)) is not None


def _in_snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _is_short(text: str) -> bool:
    return len(text.split()) <= _MOST_WORDS and len(text) <= (200 if text.isascii() else 40)


@lru_cache(maxsize=1024)
def _fewest_alike(tag: str) -> float:
    name = _in_snake_case(tag)
    if names_content(name) or _OUTCOME.fullmatch(name) or name == ASSERTIONS_TAG:
        return float("inf")
    return 1 if _CATEGORY.search(name) else _FEWEST_ALIKE
