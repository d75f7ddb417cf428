"""Responses. OTLP answers in the encoding that it was asked in."""

from typing import Any, Final

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import Response

from glassmind_platform.redaction.showing import shown

JSON: Final = "application/json"
PROTOBUF: Final = "application/x-protobuf"
_HEADERS: Final = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


def media_type(request: HTTPConnection) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def json_answer(document: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(document), status, _HEADERS, JSON)


def otlp_answer(request: HTTPConnection, key: str, rejected: int, why: str) -> Response:
    """On the wire, the responses for traces and for logs are the same."""
    if media_type(request) == JSON:
        return json_answer({"partialSuccess": {key: str(rejected), "errorMessage": why}} if rejected else {})
    partial = ExportTracePartialSuccess(rejected_spans=rejected, error_message=why) if rejected else None
    return Response(
        ExportTraceServiceResponse(partial_success=partial).SerializeToString(), 200, _HEADERS, PROTOBUF
    )


def refusal(request: HTTPConnection, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = shown(error.detail).encode(errors="backslashreplace").decode()
    if media_type(request) == PROTOBUF:
        # OTLP asks for a `google.rpc.Status`, which also has its message in field 2.
        body = ExportTracePartialSuccess(error_message=message).SerializeToString()
        answer = Response(body, error.status_code, _HEADERS, PROTOBUF)
    else:
        answer = json_answer({"message": message, "error": message}, error.status_code)
    answer.headers.update(error.headers or {})
    return answer


def try_later(status: int, message: str, seconds: int) -> HTTPException:
    return HTTPException(status, message, {"Retry-After": str(seconds)})
