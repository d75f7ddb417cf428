"""An imagined step, written as predicates that the platform can check against the afterstate."""

from typing import Any

from glassmind_platform.extensions.learning.rules.language import Ending
from glassmind_platform.extensions.learning.rules.scene import Json, Scene


def ends_in(ending: Ending) -> Json:
    ended = _test("/after/ended", "eq", ending is not Ending.NONE)
    if ending is Ending.NONE:
        return ended
    return {"all": [ended, _test("/after/reward", "gt" if ending is Ending.WIN else "le", 0)]}


def stands_in(scene: Scene) -> Json:
    """The observation before the step has this pose and load."""
    return {"all": [_test(f"/before/{field}", "eq", value) for field, value in scene.body.items()]}


def changes_into(before: Scene, after: Scene, ending: Ending) -> Json:
    """What was to change has changed. Where nothing was to change, the body is as it was."""
    old, new = before.body, after.body
    tests = [_test(f"/after/{field}", "eq", value) for field, value in new.items() if value != old[field]]
    tests += [
        _test(f"/after/grid/{y}", "eq", " ".join(row))
        for y, row in enumerate(after.grid)
        if row != before.grid[y]
    ]
    tests = tests or [_test(f"/after/{field}", "eq", value) for field, value in new.items()]
    return {"all": [*tests, ends_in(ending)]}


def is_exactly(before: Scene, after: Scene, ending: Ending) -> Json:
    """The whole afterstate is the imagined one, including all that was to stay as it is."""
    tests = [_test(f"/after/{field}", "eq", value) for field, value in after.body.items()]
    if after.grid == before.grid:
        tests.append({"path": "/after/grid", "op": "eq", "ref": "/before/grid"})
    else:
        tests.append(_test("/after/grid", "eq", after.to_json()["grid"]))
    return {"all": [*tests, ends_in(ending)]}


def _test(path: str, op: str, value: Any) -> Json:
    return {"path": path, "op": op, "value": value}
