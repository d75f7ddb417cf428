"""What the code location takes from the config when it loads, and loading it again when that has changed."""

import contextlib
from pathlib import Path
from typing import Final, NamedTuple

import dagster as dg
import msgspec

from glassmind_platform.assets.claims import Declared, declared_in
from glassmind_platform.config.loading import load_config
from glassmind_platform.config.model import Config
from glassmind_platform.config.operations import Schedule
from glassmind_platform.errors import GlassmindError
from glassmind_platform.home import CONFIG_NAME
from glassmind_platform.workspace import PRIVATE_FOLDER, Workspace

_RELOAD_SECONDS: Final = 45
"""A tick has a minute."""
_DECLARED: Final = "declared-claims.json"
"""So that a broken config takes no claim out of the graph."""


class Outline(NamedTuple):
    schedule: Schedule
    silence: float
    claims: tuple[Declared, ...]


def outline_of(home: Path | None, loaded: Outline | None = None) -> Outline:
    """With a broken config, what is `loaded`, or else the default times and the claims last declared."""
    with contextlib.suppress(GlassmindError):
        if home:
            workspace = Workspace(home, load_config(home / CONFIG_NAME))
            claims = declared_in(workspace)
            if claims != _last_declared(home):
                with contextlib.suppress(OSError, GlassmindError):
                    workspace.private(_DECLARED).write_bytes(msgspec.json.encode(claims))
            return Outline(workspace.config.schedule, workspace.config.evidence.silence, claims)
    return loaded or Outline(
        Config().schedule, Config().evidence.silence, _last_declared(home) if home else ()
    )


def reload_location(context: dg.SensorEvaluationContext) -> bool:
    """What the UI's Reload button does. False for a daemon alone, which loads the code again every minute."""
    connect = getattr(context.code_location_origin, "create_client", None)
    if connect:
        connect().reload_code(_RELOAD_SECONDS)
    return connect is not None


def _last_declared(home: Path) -> tuple[Declared, ...]:
    try:
        return msgspec.json.decode(
            (home / PRIVATE_FOLDER / _DECLARED).read_bytes(), type=tuple[Declared, ...]
        )
    except (OSError, msgspec.MsgspecError):
        return ()
