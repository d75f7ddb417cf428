"""What every event shares."""

from typing import Final

import msgspec

FORMAT_VERSION: Final = 2


class Event(msgspec.Struct, frozen=True, kw_only=True, tag_field="event_type"):
    pass
