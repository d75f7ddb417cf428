"""Feedback on an episode, and what stands when more of it comes.

Evaluations of different spans are averaged. A newer one of the same span corrects the older, and a
score for the whole episode corrects all before it. A copy changes nothing.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Final

import msgspec

from glassmind_platform.reading.fields import as_number, mean
from glassmind_platform.recorder.values import to_json_text
from glassmind_platform.redaction.redactor import Redactor

EVALUATION_NAME: Final = "gen_ai.evaluation.name"
WHOLE: Final = ""
LONGEST_NAME: Final = 200
LARGEST_VALUE: Final = 1e15
_LABELS: Final = {
    **dict.fromkeys(("pass", "passed", "correct", "true", "yes", "relevant"), 1.0),
    **dict.fromkeys(("fail", "failed", "incorrect", "false", "no", "not_relevant"), 0.0),
}

Parts = dict[str, tuple[int, float | None]]
"""The time and the value of one metric, for each span that was evaluated or for the `WHOLE`."""


class Score(msgspec.Struct, frozen=True, omit_defaults=True):
    episode: str
    """Its id, or its trace's. Empty where only the `response` is known."""
    name: str
    value: float | None
    """None where the judge failed."""
    part: str = WHOLE
    at: int = 0
    agent: str = ""
    session: str = ""
    response: str = ""


def evaluations_of(
    found: Iterable[Mapping[str, Any]], trace: str, span: str, at: int, redactor: Redactor
) -> list[Score]:
    """Of one span or log record, whose evaluations under one name are averaged."""
    values: dict[tuple[str, str], list[float | None]] = {}
    for each in found:
        if isinstance(name := each.get(EVALUATION_NAME), str | int) and name != "":
            texts = (str(name), str(each.get("gen_ai.response.id") or ""))
            name, response = (to_json_text(text.strip(), redactor)[:LONGEST_NAME] for text in texts)
            values.setdefault((name, response), []).append(_value(each))
    return [
        Score(trace, name, mean(each), "/".join((span, response)), at, response=response)
        for (name, response), each in values.items()
    ]


def news_in(scores: Iterable[Score], receipts: Iterable[str]) -> dict[str, Any] | None:
    """The body of a `score` receipt for what one episode's outcome and earlier scores do not yet say."""
    own: dict[str, float | None] = {}
    before: dict[str, Parts] = {}
    for receipt in map(msgspec.json.decode, receipts):
        body = receipt["body"]
        if receipt["kind"] == "outcome":
            own = body["scores"]
            continue
        for name, value in body["scores"].items():
            parts = (body.get("parts") or {}).get(name) or {WHOLE: (0, value)}
            before[name] = {part: (at, each) for part, (at, each) in parts.items()}
    after = dict(before)
    for score in scores:
        # The first release put a trace's evaluations into its outcome.
        is_said = score.name in own and (score.part != WHOLE or score.value == own[score.name])
        if score.name in after or not is_said:
            after[score.name] = with_score(after.get(score.name, {}), score)
    changed = {name: parts for name, parts in after.items() if parts != before.get(name)}
    if not changed:
        return None
    listed = {name: {part: [*each] for part, each in parts.items()} for name, parts in changed.items()}
    return {"scores": {name: value_of(parts) for name, parts in changed.items()}, "parts": listed}


def with_score(parts: Parts, score: Score) -> Parts:
    at, value = parts.get(score.part, (0, math.nan))
    is_old_news = value == score.value or 0 < score.at < at
    return parts if is_old_news else {**parts, score.part: (score.at, score.value)}


def value_of(parts: Parts) -> float | None:
    return parts[WHOLE][1] if WHOLE in parts else mean(value for _, value in parts.values())


def _value(evaluation: Mapping[str, Any]) -> float | None:
    if evaluation.get("error.type"):
        return None
    if "gen_ai.evaluation.score.value" not in evaluation:
        return _LABELS.get(str(evaluation.get("gen_ai.evaluation.score.label")).strip().lower())
    number = as_number(evaluation["gen_ai.evaluation.score.value"])
    return number if number is not None and abs(number) <= LARGEST_VALUE else None
