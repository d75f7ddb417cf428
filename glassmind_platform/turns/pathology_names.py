"""The pathologies by name. The medical words are metaphors, so each has a plain one beside it."""

from typing import Final, Literal

Pathology = Literal[
    "asystole", "tachycardia", "arrhythmia", "fibrillation", "ectopic_beat", "ischemia", "autoimmune_memory"
]
PLAIN_NAMES: Final[dict[str, str]] = {
    "asystole": "stalls without saying so",
    "tachycardia": "keeps acting on a refuted belief",
    "arrhythmia": "goes round in circles",
    "fibrillation": "has several deciders",
    "ectopic_beat": "acts without admission",
    "ischemia": "acts and never sees the result",
    "autoimmune_memory": "lets an old failure block a new case",
}
