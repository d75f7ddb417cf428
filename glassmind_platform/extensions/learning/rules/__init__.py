"""Learning from certified transitions. Dreams propose; only a real afterstate confirms.

Everything here is pure: no files, no clock, and no knowledge of any one environment.
"""

from glassmind_platform.extensions.learning.rules.beliefs import Beliefs, GoalHypothesis, Outlook, Situation
from glassmind_platform.extensions.learning.rules.deliberation import Choice, Deliberation, Plan
from glassmind_platform.extensions.learning.rules.dreams import DreamRollout, DreamTrace, dream
from glassmind_platform.extensions.learning.rules.language import (
    NO_EFFECT,
    Clause,
    Effect,
    Ending,
    Model,
    Outcome,
    Rule,
    Subject,
    explain,
)
from glassmind_platform.extensions.learning.rules.mechanisms import Hypothesis, MechanismInstance
from glassmind_platform.extensions.learning.rules.memory import (
    Memory,
    OntologyMismatchError,
    UnreadableMemoryError,
)
from glassmind_platform.extensions.learning.rules.options import SemanticOption, Step
from glassmind_platform.extensions.learning.rules.printing import describe_rules
from glassmind_platform.extensions.learning.rules.scene import (
    Roles,
    Scene,
    Transition,
    UnreadableObservationError,
    read_scene,
)
from glassmind_platform.extensions.learning.rules.stops import Stop, StopReason
from glassmind_platform.extensions.learning.rules.synthesis import synthesize

__all__ = [
    "NO_EFFECT",
    "Beliefs",
    "Choice",
    "Clause",
    "Deliberation",
    "DreamRollout",
    "DreamTrace",
    "Effect",
    "Ending",
    "GoalHypothesis",
    "Hypothesis",
    "MechanismInstance",
    "Memory",
    "Model",
    "OntologyMismatchError",
    "Outcome",
    "Outlook",
    "Plan",
    "Roles",
    "Rule",
    "Scene",
    "SemanticOption",
    "Situation",
    "Step",
    "Stop",
    "StopReason",
    "Subject",
    "Transition",
    "UnreadableMemoryError",
    "UnreadableObservationError",
    "describe_rules",
    "dream",
    "explain",
    "read_scene",
    "synthesize",
]
