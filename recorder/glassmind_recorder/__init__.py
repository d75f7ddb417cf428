"""Glass Mind's recorder alone. Its modules are the platform's own, which the build puts beside this file."""

from .errors import GlassmindError
from .recorder.recorder import (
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
    "BodyError",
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
    "before",
]
