"""What each kind of post holds. Input that is wrong, or past a limit, raises `HTTPException`."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from difflib import get_close_matches
from typing import Annotated, Any, Final

import msgspec
from google.protobuf.message import DecodeError
from starlette.exceptions import HTTPException

from glassmind_platform.reading.naming import folded
from glassmind_platform.receipts.canonical import MAX_NESTING
from glassmind_platform.receipts.parsing import InvalidReceiptError, parse_receipt
from glassmind_platform.recorder.values import to_json_text
from glassmind_platform.redaction.redactor import Redactor
from glassmind_platform.traces import protobuf
from glassmind_platform.traces.containers import read_resource
from glassmind_platform.traces.scores import LARGEST_VALUE, LONGEST_NAME, Score
from glassmind_platform.traces.spans import Delivery, Keeping, TooManySpansError

MOST_BYTES: Final = 20 * 1024 * 1024
MOST_ITEMS: Final = 100_000
_MOST_CONTAINERS: Final = 2_000_000
_MOST_BAD_LINES: Final = 100
_MOST_DOUBTED: Final = 50
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
_AS_PARENTHESES: Final = bytes.maketrans(b"[]{}", b"()()"), bytes(set(range(256)) - set(b"[]{}"))
_TRACE_ID = re.compile(r"(?:0x)?([0-9a-f]{32})", re.IGNORECASE)

_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=LONGEST_NAME)]


class _Scope(msgspec.Struct, rename="camel"):
    spans: list[dict[str, Any]] | None = None
    log_records: list[dict[str, Any]] | None = None


class _Resource(msgspec.Struct, rename="camel"):
    scope_spans: list[_Scope] | None = None
    scope_logs: list[_Scope] | None = None


class _PostedScore(msgspec.Struct):
    agent: _Name
    episode: Annotated[str, msgspec.Meta(min_length=1, max_length=1000)] | int
    name: _Name
    value: Annotated[float, msgspec.Meta(ge=-LARGEST_VALUE, le=LARGEST_VALUE)] | bool | None
    session: str | None = None


_decode_scores = msgspec.json.Decoder(list[_PostedScore] | _PostedScore).decode
_decode_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


def too_large() -> HTTPException:
    return HTTPException(
        413, f"The body is over {MOST_BYTES >> 20} MiB, which is the limit. Send smaller batches."
    )


def unpacked(body: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity"):
        return body
    if encoding != "gzip":
        raise HTTPException(415, "Content-Encoding is not gzip. Send gzip, or no compression.")
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise HTTPException(400, "The gzip data is cut off or damaged. Send it again.") from None
    if len(data) > MOST_BYTES:
        raise too_large()
    return data


def otlp(body: bytes, keeping: Keeping, *, is_json: bool, is_logs: bool) -> Delivery:
    delivery = Delivery(keeping, is_strict=True, most_spans=MOST_ITEMS)
    try:
        if is_json:
            request = _json(body, _object)
            # The specification has only the first spelling, but protobuf's own JSON readers take both.
            kind = "logs" if is_logs else "spans"
            groups = request.get(f"resource{kind.title()}", request.get(f"resource_{kind}"))
            msgspec.convert(groups, list[_Resource] | None)
            for group in groups or ():
                read_resource(delivery, group)
        elif len(body) > 2 * MOST_ITEMS and protobuf.holds_more_than(MOST_ITEMS, body):
            raise _too_many("log records" if is_logs else "spans")
        else:
            (protobuf.read_logs if is_logs else protobuf.read_traces)(body, delivery)
    except (DecodeError, msgspec.ValidationError) as error:
        raise HTTPException(
            400, f"The body is no OTLP request ({error}). Check the exporter's protocol."
        ) from None
    except TooManySpansError:
        raise _too_many("evaluations" if is_logs else "spans") from None
    return delivery


def scores(body: bytes, redactor: Redactor) -> list[Score]:
    """All or none. Names are redacted as the episode's own were, so that they meet."""
    posted = _json(body, _decode_scores)
    if isinstance(posted, list) and len(posted) > MOST_ITEMS:
        raise _too_many("scores")
    return [
        Score(
            trace[1].lower()
            if (trace := _TRACE_ID.fullmatch(str(each.episode)))
            else to_json_text(str(each.episode), redactor),
            to_json_text(each.name, redactor),
            None if each.value is None else float(each.value),
            agent=to_json_text(each.agent, redactor),
            session=to_json_text(each.session or "", redactor),
        )
        for each in (posted if isinstance(posted, list) else [posted])
    ]


def doubts_about(
    posted: list[Score], agents: Collection[str], claims: Collection[tuple[str, str]]
) -> list[str]:
    """None is refused, as a score may come before its agent does. `claims` are agent and metric."""
    doubts, spelled = [], {folded(each) for each in (*agents, *(agent for agent, _ in claims))}
    for agent, name in [*dict.fromkeys((each.agent, each.name) for each in posted)][:_MOST_DOUBTED]:
        metrics = {folded(metric): metric for owner, metric in claims if folded(owner) == folded(agent)}
        if folded(agent) not in spelled:
            doubts.append(f'No agent "{agent}" is known, so its scores wait for it. Check the name.')
        elif folded(name) not in metrics and (near := get_close_matches(folded(name), metrics, 1, 0.8)):
            doubts.append(f'No claim of {agent} is on "{name}". One is on "{metrics[near[0]]}".')
    return [*dict.fromkeys(doubts)]


def receipts(body: bytes) -> tuple[list[bytes], list[dict[str, Any]]]:
    """The lines that are receipts, and why the others are not. As in a file, one bad line spoils no other."""
    if body.lstrip().startswith(b"["):
        lines = [bytes(each).replace(b"\n", b" ") for each in _json(body, _decode_list, MAX_NESTING + 1)]
    else:
        lines = body.split(b"\n", MOST_ITEMS + 1)
    if len(lines) > MOST_ITEMS + 1:
        raise _too_many("receipts")
    taken, refused = [], []
    for number, line in enumerate(map(bytes.strip, lines), start=1):
        try:
            if line:
                parse_receipt(line)
                taken.append(line + b"\n")
        except InvalidReceiptError as error:
            refused.append({"line": number, "reason": str(error)})
        if len(refused) > _MOST_BAD_LINES:
            break
    if refused and (not taken or len(refused) > _MOST_BAD_LINES):
        cause = "Line {line} is no receipt: {reason}".format(**refused[0])
        raise HTTPException(400, f"{cause}. Nothing was taken. Send one receipt on each line.")
    return taken, refused


def _object(body: bytes) -> dict[str, Any]:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(body, type=dict[str, Any])
    # JavaScript cuts long text in the middle of a character, and that must not cost a whole batch.
    return msgspec.convert(json.loads(body.decode()), dict[str, Any])


def _json(body: bytes, decode: Callable[[bytes], Any], deepest: int = MAX_NESTING) -> Any:
    outline = _STRING.sub(b"", body).translate(*_AS_PARENTHESES)
    if len(outline) > 2 * _MOST_CONTAINERS:
        raise HTTPException(
            413, f"The body has over {_MOST_CONTAINERS:,} lists and objects. Send smaller batches."
        )
    for _ in range(deepest):
        outline = outline.replace(b"()", b"")
    try:
        if b"()" in outline:
            raise RecursionError
        return decode(body)
    except RecursionError:
        raise HTTPException(400, f"The body is nested more than {MAX_NESTING} deep. Flatten it.") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise HTTPException(400, f"The body is not the JSON that this route takes: {error}.") from None


def _too_many(what: str) -> HTTPException:
    return HTTPException(
        413, f"The body holds over {MOST_ITEMS:,} {what}, which is the limit. Send smaller batches."
    )
