"""Which agent and version each trace is of, where its own spans do not say all of it.

A trace that broke off shows only part of its version. As a version of its own, it would take its
failure away from the one that serves. So it joins the known version that it fits best.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Final, NamedTuple

from glassmind_platform.reading.fields import as_list, dig
from glassmind_platform.traces.episodes import OF_A_CALL, Trace
from glassmind_platform.traces.habits import Habits

VARIES: Final = "varies"
OTHER_MODEL_TAG: Final = "other_model"
MOST_USED_ONCE: Final = 10


class Known(NamedTuple):
    """A version, and how many traces were seen of it."""

    agent: str
    conditions: Mapping[str, Any]
    profile: dict[str, Any]
    traces: int


def name_the_unfinished(traces: Sequence[Trace], known: Sequence[Known]) -> None:
    """Often only the root names the agent. A trace without it is of the agent that its service last ran."""
    agents = {each.conditions.get("service", ""): each.agent for each in known}
    agents |= {
        trace.service: trace.agent for trace in traces if trace.crashed is not None and not trace.is_bare
    }
    for trace in traces:
        if trace.crashed is None and not trace.agent:
            trace.agent = agents.get(trace.service, "")


def entrances_of(known: Sequence[Known]) -> dict[str, str]:
    """For each entrance, the agent that was last heard behind it."""
    return {
        str(name): each.agent
        for each in known
        for name in as_list(dig(each.conditions, "habits", "entrances"))
    }


def profiles_of(traces: Sequence[Trace], known: Sequence[Known], habits: Habits) -> list[dict[str, Any]]:
    """For one agent's traces in order of time. `known` is of that agent too, the newest last."""
    opened = [habits.opened(trace) if trace.is_answered else (dict(trace.version), "") for trace in traces]
    profiles = [profile for profile, _ in opened]
    for part in ("prompt", "tools"):
        _drop_what_varies(part, traces, profiles, known)
    _keep_strays_with_the_usual_model(traces, opened, known, habits)
    for trace, (profile, place) in zip(traces, opened, strict=True):
        varying = {part for part, value in profile.items() if value == VARIES}
        if trace.is_answered and (changes := habits.changes(trace, profile, place, varying)):
            profile["changed"] = changes
    shown = [each for each, trace in zip(profiles, traces, strict=True) if trace.is_answered]
    # The last is the likeliest: one heard just before the trace, else soon after, else at any time.
    versions: dict[str, dict[str, Any]] = {}
    for profile in (*(each.profile for each in known), *reversed(shown)):
        _heard(versions, profile)
    for index, trace in enumerate(traces):
        if not trace.is_answered:
            profiles[index] = _best_fit(profiles[index], [*versions.values()], trace.crashed is not False)
        _heard(versions, profiles[index])
    return profiles


def _keep_strays_with_the_usual_model(
    traces: Sequence[Trace], opened: list[tuple[dict[str, Any], str]], known: Sequence[Known], habits: Habits
) -> None:
    """A fallback that answers now and then would never have evidence enough to be signed as a version."""
    calls = [
        (trace, profile, profile["models"][0], place in trace.calls)
        for trace, (profile, place) in zip(traces, opened, strict=True)
        if trace.is_answered and "models" in profile
    ]
    serving = {model for _, _, model, is_its_own in calls if is_its_own and habits.serves(model)}
    serving |= {name for name, each in habits.models.items() if each.serves}
    if not (strays := [each for each in calls if each[2] not in serving]):
        return
    heard = [*(each.profile for each in known), *(profile for _, profile, _, _ in calls)]
    versions = {json.dumps(each | {"changed": None}, sort_keys=True) for each in heard}
    for trace, profile, model, _ in strays:
        for usual in habits.usual_models:
            if json.dumps(profile | {"models": [usual], "changed": None}, sort_keys=True) in versions:
                profile["models"], trace.tags[OTHER_MODEL_TAG] = [usual], model
                break


def _heard(versions: dict[str, dict[str, Any]], profile: dict[str, Any]) -> None:
    key = json.dumps(profile, sort_keys=True)
    versions.pop(key, None)
    versions[key] = profile


def _best_fit(own: dict[str, Any], versions: list[dict[str, Any]], broke_off: bool) -> dict[str, Any]:
    def differences(version: dict[str, Any]) -> list[str]:
        return [part for part, value in own.items() if not _is_same(part, value, version.get(part))]

    may_differ = set(OF_A_CALL) if broke_off else set()
    fitting = [each for each in reversed(versions) if may_differ.issuperset(differences(each))]
    return min(fitting, key=lambda each: len(differences(each)), default=own)


def _is_same(part: str, own: Any, other: Any) -> bool:
    """A request names a model, and only the response its exact release."""
    return bool(other[0].startswith(own[0]) if part == "models" and other else own == other)


def _drop_what_varies(
    part: str, traces: Sequence[Trace], profiles: list[dict[str, Any]], known: Sequence[Known]
) -> None:
    """A prompt that is built for each request or user would make each a version, and none adoptable."""
    heard = [(each.profile, each.conditions.get("conversation"), each.traces) for each in known]
    heard += [(profile, trace.conversation, 1) for trace, profile in zip(traces, profiles, strict=True)]
    uses: dict[tuple[str, str], set[object]] = defaultdict(set)
    for index, (profile, conversation, count) in enumerate(heard):
        if part in profile:
            occasions = [conversation] if conversation else [(index, each) for each in range(min(count, 2))]
            uses[str(profile.get("versions")), str(profile[part])].update(occasions)
    used_once = Counter(release for (release, _), occasions in uses.items() if len(occasions) == 1)
    for profile in profiles:
        release = str(profile.get("versions"))
        if part in profile and (used_once[release] >= MOST_USED_ONCE or (release, VARIES) in uses):
            profile[part] = VARIES
