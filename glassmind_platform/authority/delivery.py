"""The gate's files in the inbox: one for each session, beside the agent's own."""

import os
from contextlib import suppress
from pathlib import Path

from glassmind_platform.receipts.parsing import InvalidReceiptError, parse_receipt
from glassmind_platform.receipts.receipt import SessionClose
from glassmind_platform.recorder.inbox import file_stem
from glassmind_platform.recorder.session import MAIN_SOURCE

_LONGEST_CLOSING_BYTES = 2**15


def gate_file_name(agent: str, session: str) -> str:
    return f"{file_stem(agent, session)}.gate.jsonl"


def append_lines(path: Path, lines: bytes, *, is_retry: bool) -> None:
    """Opens the file each time, so that it may be moved away or deleted while the gate runs."""
    flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
    try:
        descriptor = os.open(path, flags, 0o666)
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, flags, 0o666)
    try:
        pending = _still_to_write(_tail(descriptor, len(lines)), lines) if is_retry else lines
        while pending:
            pending = pending[os.write(descriptor, pending) :]
    finally:
        os.close(descriptor)


def agent_has_closed(inbox: Path, agent: str, session: str) -> bool:
    """Whether the recorder's own file has ended. It may have done so while the gate was down."""
    with suppress(OSError, InvalidReceiptError):
        descriptor = os.open(inbox / f"{file_stem(agent, session)}.jsonl", os.O_RDONLY | os.O_NONBLOCK)
        try:
            last_line = _tail(descriptor, _LONGEST_CLOSING_BYTES).rstrip().rpartition(b"\n")[2]
        finally:
            os.close(descriptor)
        receipt = parse_receipt(last_line)[2]
        return isinstance(receipt, SessionClose) and receipt.source == MAIN_SOURCE
    return False


def _tail(descriptor: int, length: int) -> bytes:
    return os.pread(descriptor, length, max(0, os.fstat(descriptor).st_size - length))


def _still_to_write(tail: bytes, lines: bytes) -> bytes:
    """Go on where an earlier try stopped, and never glue a line to anything else."""
    start = tail.rfind(lines[: lines.index(b"\n") + 1])
    begun = tail[start:] if start >= 0 else tail.rpartition(b"\n")[2]
    return lines[len(begun) :] if lines.startswith(begun) else b"\n" + lines
