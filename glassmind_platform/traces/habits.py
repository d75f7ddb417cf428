"""What an agent's model calls are usually given, so that a change in any of them makes a new version.

One trace cannot tell a change from another route, or from a variable in a prompt. So each place at which a
model is called is followed from trace to trace, and a new value counts once it has displaced the old.
"""

from contextlib import suppress
from typing import Any, Final, Self

import msgspec

from glassmind_platform.claims.units import MOST_REPEATS
from glassmind_platform.traces.episodes import OF_A_CALL, Trace
from glassmind_platform.traces.setup import short_digest

_IN_A_ROW: Final = 10
_TIMES_THE_LONGEST_ABSENCE: Final = 3
_LONGEST_ABSENCE: Final = 100
_FEWEST_SIGHTINGS: Final = 3
_MOST_HABITS: Final = 200
_MOST_ENTRANCES: Final = 20
_MOST_MODELS: Final = 20
_A_SWITCH: Final = 3
"""Traces in a row."""
_A_ROUTE, _AMONG = 10, 300
"""So a route that takes one trace in twenty soon counts, and one that takes one in a hundred seldom does."""


class Habit(msgspec.Struct, array_like=True):
    """Counts are of traces. One that goes on with the last one's conversation counts for little."""

    value: str
    seen: float = 0
    absent: float = 0
    longest_absence: float = 0
    rival: str = ""
    rivals_run: float = 0
    conversation: str = ""
    has_changed: bool = False

    def gives_way_to(self, value: str, conversation: str) -> bool:
        """Takes note of a trace. A value that has come and gone before must stay away for longer."""
        weight = 1 / MOST_REPEATS if conversation and conversation == self.conversation else 1
        self.conversation = conversation
        if value == self.value or value != self.rival:
            self.longest_absence = min(_LONGEST_ABSENCE, max(self.longest_absence, self.absent))
            self.rival, self.rivals_run = value, 0
        if value == self.value:
            self.seen, self.absent = self.seen + weight, 0
            return False
        self.absent, self.rivals_run = self.absent + weight, self.rivals_run + weight
        if self.rivals_run < _IN_A_ROW + _TIMES_THE_LONGEST_ABSENCE * self.longest_absence:
            return False
        self.has_changed = self.seen >= _FEWEST_SIGHTINGS
        self.value, self.seen, self.absent = value, self.rivals_run, 0
        return True


class Model(msgspec.Struct, array_like=True):
    """One that has lately answered an agent's first call."""

    seen: list[int] = []
    """In which of these calls, the last few."""
    serves: bool = False


class Habits(msgspec.Struct, omit_defaults=True):
    """Of one agent. Each of its sessions carries them on, among its conditions."""

    traces: int = 0
    opening: Habit | None = None
    """The place of the call that the profile describes."""
    setup: dict[str, Any] = {}
    """What that call was last given."""
    later: dict[str, dict[str, Habit]] = {}
    """By a digest of the profile, and then by part and place."""
    models: dict[str, Model] = {}
    """The one that was heard last comes last."""
    entrances: list[str] = []
    shows_answers: bool = False

    @classmethod
    def newest_of(cls, stored: list[dict[str, Any]]) -> Self:
        with suppress(msgspec.ValidationError, ValueError):  # A user's redaction rule may have hidden a part.
            newest = max([{}, *stored], key=lambda each: int(each.get("traces", 0)))
            return msgspec.convert(newest, cls)
        return cls()

    def read(self, trace: Trace) -> Trace:
        """Takes note of a trace, and gives what it amounts to for this agent."""
        self.traces += 1
        if not trace.is_bare:
            others = [each for each in self.entrances if each not in trace.entrances]
            self.entrances = [*others, *trace.entrances][-_MOST_ENTRANCES:]
        if trace.shows_answers is not None:
            self.shows_answers = trace.shows_answers
        return trace.if_cancelled if trace.if_cancelled and self.shows_answers else trace

    def serves(self, name: str) -> bool:
        """Takes note of a first call's model. Whether it has answered enough of them to be a version."""
        now = 1 + max((each.seen[-1] for each in self.models.values()), default=0)
        recent = [pair for pair in self.models.items() if now - pair[1].seen[-1] <= _AMONG]
        self.models = dict(recent[-_MOST_MODELS:])
        model = self.models[name] = self.models.pop(name, Model())
        model.seen = [each for each in (*model.seen, now) if now - each < _AMONG][-_A_ROUTE:]
        is_a_switch = model.seen[-_A_SWITCH:] == [*range(now - _A_SWITCH + 1, now + 1)]
        model.serves |= is_a_switch or len(model.seen) == _A_ROUTE
        return model.serves

    @property
    def usual_models(self) -> list[str]:
        """The busiest first."""
        usual = [name for name, each in self.models.items() if len(each.seen) == _A_ROUTE]
        return sorted(usual, key=lambda name: -self.models[name].seen[0])

    def opened(self, trace: Trace) -> tuple[dict[str, Any], str]:
        """Its version by the usual first call, also where it began elsewhere, and that call's place."""
        first = next(iter(trace.calls))
        usual = self.opening = self.opening or Habit(first)
        if usual.gives_way_to(usual.value if usual.value in trace.calls else "\n", trace.conversation):
            usual.value = first
        self.setup = trace.calls.get(usual.value, self.setup)
        others = {part: value for part, value in trace.version.items() if part not in OF_A_CALL}
        return others | self.setup, usual.value

    def changes(self, trace: Trace, profile: dict[str, Any], usual: str, varying: set[str]) -> dict[str, str]:
        """What has changed in other calls under this profile. Of the `usual` one, it lacks only `varying`."""
        name = short_digest(profile)
        habits = self.later[name] = self.later.pop(name, {})
        for place, setup in trace.calls.items():
            for part in varying & setup.keys() if place == usual else setup:
                key = f"{part} ({place or 'first call'})"
                value = setup[part][0] if part == "models" else short_digest(setup[part])
                habits[key] = habits.pop(key, Habit(value))
                habits[key].gives_way_to(value, trace.conversation)
        while sum(len(each) + 1 for each in self.later.values()) > _MOST_HABITS:
            oldest: dict[str, Any] = self.later if len(self.later) > 1 else habits
            del oldest[next(iter(oldest))]
        return {key: each.value for key, each in habits.items() if each.has_changed}
