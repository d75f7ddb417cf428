"""`glassmind.lock`: one JSON document, with a line for each claim, metric and sample.

These structs are a stored format. A field is never removed or renamed, and a new one has a default. Whatever
an earlier release would misread needs a new `FORMAT_VERSION`.
"""

from collections.abc import Iterable
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Meta, Struct

from glassmind_platform.builds.results import SuiteKey
from glassmind_platform.claims.claim import Claim
from glassmind_platform.errors import UsageError

FORMAT_VERSION: Final = 1

Kind = Literal["rate", "score", "amount", "time"]
Values = tuple[float | None, ...]
"""One for each run. None is a run that gave the sample no value."""


class Sample(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    scores: dict[str, float | Annotated[Values, Meta(min_length=1)] | None]
    """A single value where all runs agree. Empty for a sample that was skipped."""
    tags: dict[str, Any] = {}
    name: str | None = None
    """In place of an id that is a digest. Never stored."""
    checks: str | None = None
    """A digest of its own assertions."""


class Level(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """One metric over a whole suite."""

    value: float
    n: Annotated[int, Meta(ge=1)]
    kind: Kind
    better: Literal["higher", "lower"]
    guessed: bool = False
    """Neither the config, the file nor the name said which way is better."""
    held: Literal["by_sample", "as_a_whole", "both"] = "by_sample"
    error: Annotated[float, Meta(ge=0)] | None = None
    """The standard error of a value that is held as a whole, if it has one."""
    best: float | None = None
    """The best value that was ever accepted, if it is not this one."""
    best_reason: str | None = None
    given_up: float = 0
    """What the shared samples have lost, from one baseline to the next, since they did best."""


class Suite(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    agent: str
    suite: str
    format: str
    runs: Annotated[int, Meta(ge=1, le=10**6)]
    eval: dict[str, str]
    """A digest for each part of its definition and its verifier, which may hold prompts."""
    metrics: Annotated[dict[str, Level], Meta(min_length=1)]
    samples: dict[str, Sample]

    @property
    def key(self) -> SuiteKey:
        return self.agent, self.suite

    @property
    def holds_tests(self) -> bool:
        return self.format == "junit"

    def values(self, sample: Sample, metric: str) -> Values:
        scores = sample.scores.get(metric)
        return scores if isinstance(scores, tuple) else (scores,) * self.runs

    def is_flaky(self, sample: Sample, metric: str) -> bool:
        """Its runs disagree, or its own report says that it passed only when tried again."""
        scores = sample.scores.get(metric)
        return (isinstance(scores, tuple) and len(set(scores)) > 1) or (
            self.holds_tests and sample.tags.get("flaky") is True
        )


class Lock(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format_version: int = FORMAT_VERSION
    reason: str
    claims: list[Claim]
    """As they were declared, so that none is dropped or weakened without a reason."""
    suites: Annotated[list[Suite], Meta(min_length=1)]


class _Versioned(Struct):
    format_version: Annotated[int, Meta(ge=1)]


def decode_lock(content: bytes, place: str) -> Lock:
    try:
        text = content.decode("utf-8-sig")
        version = msgspec.json.decode(text, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise UsageError(
                f"{place} has format version {version}, and this release reads up to {FORMAT_VERSION}.\n"
                "Upgrade Glass Mind."
            )
        return msgspec.json.decode(text, type=Lock)
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        cause = "holds a merge conflict" if b"\n<<<<<<<" in content else f"is damaged ({error})"
        raise UsageError(
            f"{place} {cause}.\nRestore it from version control, and run `glassmind accept` again."
        ) from None


def encode_lock(lock: Lock) -> bytes:
    """The same baseline gives the same bytes, so it holds no time."""
    claims = _block("[]", map(_line, lock.claims), 1)
    suites = _block("[]", map(_suite_text, lock.suites), 1)
    fields = [*_fields(lock, "format_version", "reason"), f'"claims": {claims}', f'"suites": {suites}']
    return f"{_block('{}', fields, 0)}\n".encode()


def _suite_text(suite: Suite) -> str:
    fields = _fields(suite, "agent", "suite", "format", "runs", "eval")
    for name in ("metrics", "samples"):
        lines = (f"{_line(key)}: {_line(each)}" for key, each in getattr(suite, name).items())
        fields.append(f'"{name}": {_block("{}", lines, 3)}')
    return _block("{}", fields, 2)


def _fields(record: Struct, *names: str) -> list[str]:
    return [f'"{name}": {_line(getattr(record, name))}' for name in names]


def _line(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def _block(brackets: str, lines: Iterable[str], depth: int) -> str:
    inside = ",".join(f"\n{' ' * (depth + 1)}{line}" for line in lines)
    return f"{brackets[0]}{inside}\n{' ' * depth}{brackets[1]}" if inside else brackets
