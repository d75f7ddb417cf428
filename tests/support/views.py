"""Deriving views in memory, for tests of the rules that need no lake."""

import json

from glassmind_platform.audit.events import ConfigUsed
from glassmind_platform.rows import TURN_KEY, frame_of_lines
from glassmind_platform.views.evidence import PACKETS, VERDICTS
from glassmind_platform.views.inputs import MemoryInputs, derive_in_memory


def inputs_of(receipts, **settings):
    frame = frame_of_lines(json.dumps(receipt).encode() for receipt in receipts)
    return MemoryInputs(ConfigUsed(**settings), [], {"receipts": frame})


def rows_of(view, receipts, **settings):
    return derive_in_memory(view, inputs_of(receipts, **settings)).to_dicts()


def turns_of(receipts, **settings):
    """Each packet beside its verdicts."""
    inputs = inputs_of(receipts, **settings)
    joined = derive_in_memory(PACKETS, inputs).join(derive_in_memory(VERDICTS, inputs), on=TURN_KEY)
    return joined.sort(TURN_KEY).to_dicts()
