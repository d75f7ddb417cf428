"""The events of the audit log: everything that the platform decided, and all that a rebuild needs.

These structs, and all that they hold, are a stored format. A field is never removed or renamed. A new one
defaults to `msgspec.UNSET`, because old events are encoded again for their hashes and must give the same
bytes. A release that logs what an earlier one cannot read first logs an event of the type
`format_upgraded` with the new `format_version`, so that the earlier one refuses the lake by name.

Events hold names and digests but no receipt content, because the log can never be edited.
"""

from glassmind_platform.audit.events.base import FORMAT_VERSION, Event
from glassmind_platform.audit.events.claims import (
    ClaimAdded,
    ClaimCarried,
    ClaimEvaluated,
    ClaimRenamed,
    ClaimWeakened,
    ConfigUsed,
    FailureModeAdded,
    FailureModeFound,
    Falsified,
    Finding,
    FormatUpgraded,
    MarkedStale,
    PatchDecided,
    SlicesWeighed,
    SnapshotLanded,
    StaleCause,
    VersionRead,
    WeakSlice,
)
from glassmind_platform.audit.events.custody import (
    Endorsement,
    ErasuresCompleted,
    HistoryLost,
    KeptEpisode,
    KeyAccepted,
    KeyAdded,
    KeyRevoked,
    LakeCreated,
    ReceiptsErased,
)
from glassmind_platform.audit.events.entry import (
    AnyEvent,
    Entry,
    decode_entry,
    encode_entry,
    event_type,
    same_event,
)
from glassmind_platform.audit.events.evidence import (
    AdmittedSession,
    BaselineAccepted,
    EvidenceAdmitted,
    EvidenceRefused,
    EvidenceReviewed,
    EvidenceSettled,
    InputJudged,
    LateSignature,
    Refusal,
    SignaturesAdmitted,
    SuiteOutputRead,
    SuiteRan,
)

__all__ = [
    "FORMAT_VERSION",
    "AdmittedSession",
    "AnyEvent",
    "BaselineAccepted",
    "ClaimAdded",
    "ClaimCarried",
    "ClaimEvaluated",
    "ClaimRenamed",
    "ClaimWeakened",
    "ConfigUsed",
    "Endorsement",
    "Entry",
    "ErasuresCompleted",
    "Event",
    "EvidenceAdmitted",
    "EvidenceRefused",
    "EvidenceReviewed",
    "EvidenceSettled",
    "FailureModeAdded",
    "FailureModeFound",
    "Falsified",
    "Finding",
    "FormatUpgraded",
    "HistoryLost",
    "InputJudged",
    "KeptEpisode",
    "KeyAccepted",
    "KeyAdded",
    "KeyRevoked",
    "LakeCreated",
    "LateSignature",
    "MarkedStale",
    "PatchDecided",
    "ReceiptsErased",
    "Refusal",
    "SignaturesAdmitted",
    "SlicesWeighed",
    "SnapshotLanded",
    "StaleCause",
    "SuiteOutputRead",
    "SuiteRan",
    "VersionRead",
    "WeakSlice",
    "decode_entry",
    "encode_entry",
    "event_type",
    "same_event",
]
