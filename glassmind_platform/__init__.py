"""Glass Mind keeps statements about what an AI agent can do true.

The names below are the public Python API. Each is imported on first use, so that an agent which
only records never loads the lake's libraries.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from glassmind_platform.api import Ability, AgentStatus, ClaimStatus, agent_status, can, governance_hash
    from glassmind_platform.errors import GlassmindError
    from glassmind_platform.recorder.recorder import (
        BodyError,
        Episode,
        GateClient,
        GateDownError,
        GateError,
        GateRefusedError,
        Predicate,
        Recorder,
        RecordingError,
        Turn,
        after,
        before,
    )

__all__ = [
    "Ability",
    "AgentStatus",
    "BodyError",
    "ClaimStatus",
    "Episode",
    "GateClient",
    "GateDownError",
    "GateError",
    "GateRefusedError",
    "GlassmindError",
    "Predicate",
    "Recorder",
    "RecordingError",
    "Turn",
    "after",
    "agent_status",
    "before",
    "can",
    "governance_hash",
]

_MODULES = dict.fromkeys(
    ("Ability", "AgentStatus", "ClaimStatus", "agent_status", "can", "governance_hash"), "api"
)
_MODULES["GlassmindError"] = "errors"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'recorder.recorder')}"), name)
