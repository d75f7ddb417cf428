"""The little that is kept of a span, under the GenAI and OpenInference conventions.

Messages are not kept, and a prompt only as its digest. All else is redacted here, before it is stored.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Final, Literal, NamedTuple

import msgspec

from glassmind_platform.reading.fields import as_count, as_object
from glassmind_platform.receipts.canonical import canonical_json, load_canonical
from glassmind_platform.recorder.values import encode_value, omitted, to_json_text
from glassmind_platform.redaction.redactor import REDACTED, Redactor
from glassmind_platform.redaction.rules import is_a_card_number
from glassmind_platform.traces import signs
from glassmind_platform.traces.scores import Score, evaluations_of
from glassmind_platform.traces.setup import is_among, prompt_of, short_digest, tools_of
from glassmind_platform.traces.signs import Attributes

Status = Literal["unset", "ok", "error"]
Role = Literal["tool", "model", "agent", "step", "other"]
"""A step is any other GenAI span, such as a chain or a graph's node."""

VERSION_PARTS: Final = ("service.version", "model", "prompt", "tools")
TOOL_ARGUMENTS: Final = (
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.args",
    "gcp.vertex.agent.tool_call_args",
    "input.value",
    "tool.parameters",
)
TOOL_RESULTS: Final = (
    "gen_ai.tool.call.result",
    "gen_ai.output",
    "gcp.vertex.agent.tool_response",
    "output.value",
)
_TOKENS: Final = (
    ("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"),
    ("gen_ai.usage.prompt_tokens", "gen_ai.usage.completion_tokens"),
    ("llm.token_count.prompt", "llm.token_count.completion"),
    ("llm.token_count.total",),
)
_TOOL_NAMES: Final = ("gen_ai.tool.name", "tool.name", "")
_MODELS: Final = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_MODEL_OPERATIONS: Final = ("chat", "text_completion", "generate_content", "call_llm")
_AGENT_OPERATIONS: Final = ("invoke_agent", "invoke_workflow")
_AGENT_NAMES: Final = ("gen_ai.agent.name", "agent.name")
_GENAI_PREFIXES: Final = ("gen_ai.", "llm.", "openinference.")
_LONGEST_NAME: Final = 200
_NUMBERED_WORD = re.compile(r"\b[\w-]*\d{3}[\w-]*")
_WORD_WITH_A_DIGIT = re.compile(r"[\w-]*\d[\w-]*")
_ROUTES: Final = ("http.route", "url.path", "http.target")
_MOST_VALUE_BYTES: Final = 1024
_MOST_UNKNOWN_TOOLS: Final = 20
_KNOWS_ITS_PARENT, _HAS_A_REMOTE_PARENT = 0x100, 0x200


class Sent(NamedTuple):
    """A span as it came, out of whichever container. Ids are hex, and times microseconds or 0."""

    trace: str
    id: str
    parent: str
    name: str
    attributes: Attributes
    resource: Attributes
    events: signs.Events
    status: Status
    message: str
    scope: str
    start: int
    end: int
    flags: int = 0


class Span(msgspec.Struct, omit_defaults=True, gc=False):
    trace: str
    id: str
    role: Role
    parent: str = ""
    has_remote_parent: bool | None = None
    start: int = 0
    end: int = 0
    failed: bool = False
    error: str = ""
    was_cancelled: bool = False
    has_finished: bool = False
    """It shows an output, or a status that can be trusted to mean one."""
    is_stock: bool = False
    shows_a_request: bool = False
    entrance: str = ""
    """A digest of its service, name and route, where work may enter the service by it."""
    agent: str = ""
    label: str = ""
    """What tells this agent, step or tool from the others in its trace."""
    service: str = ""
    conversation: str = ""
    response: str = ""
    tokens: float | None = None
    version: dict[str, Any] = {}
    tags: dict[str, Any] = {}
    unknown_tools: list[str] = []
    """Those that a model asked for and was not offered."""
    tool: str = ""
    request: str = ""
    """A digest of the tool's arguments, where they are shown."""
    arguments: Any = None
    result: Any = None


@dataclass(frozen=True)
class Keeping:
    """What the config says to keep."""

    redactor: Redactor = field(default_factory=Redactor)
    tags: Mapping[str, str] = field(default_factory=dict)
    """For each tag, its attribute."""
    version: Sequence[str] = VERSION_PARTS
    only_digests: bool = False


class TooManySpansError(Exception):
    pass


@dataclass
class Delivery:
    """What one request or file holds."""

    keeping: Keeping
    is_strict: bool = False
    """Ids must be as OTLP has them. Files of other tools spell them in many ways."""
    most_spans: float = math.inf
    spans: list[Span] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    rejected: int = 0
    """Spans without a valid id, and evaluations that name neither a trace nor a response."""
    _resource: tuple[Attributes, "_Common"] | None = None

    @property
    def is_of_an_agent(self) -> bool:
        return bool(self.scores) or any(span.role != "other" for span in self.spans)

    def add_span(self, sent: Sent) -> None:
        self._require_room(len(self.spans))
        if not sent.trace or not sent.id:
            self.rejected += 1
            return
        # Many spans share a resource, which is redacted once for them all.
        if not self._resource or self._resource[0] is not sent.resource:
            self._resource = sent.resource, _common(sent.resource, self.keeping)
        self.spans.append(_kept(sent, self._resource[1], self.keeping))
        found = [sent.attributes, *(attributes for _, attributes in sent.events)]
        self.scores += evaluations_of(found, sent.trace, sent.id, sent.start, self.keeping.redactor)

    def add_log(self, trace: str, span: str, attributes: Attributes, at: int) -> None:
        """Of all log records, only evaluations are kept."""
        self._require_room(len(self.scores))
        for score in evaluations_of([attributes], trace, span, at, self.keeping.redactor):
            if score.episode or score.response:
                self.scores.append(score)
            else:
                self.rejected += 1

    def _require_room(self, taken: int) -> None:
        if taken + self.rejected >= self.most_spans:
            raise TooManySpansError


class _Common(NamedTuple):
    """What a span may say itself, or leave to its resource."""

    agent: str
    service: str
    release: str
    tags: dict[str, Any]
    version: dict[str, Any]


def _common(attributes: Attributes, keeping: Keeping) -> _Common:
    redactor = keeping.redactor
    return _Common(
        _name(attributes, _AGENT_NAMES, redactor),
        _name(attributes, ("service.name",), redactor),
        _name(attributes, ("service.version",), redactor),
        _chosen(keeping.tags, attributes, redactor),
        _chosen({name: name for name in keeping.version if name not in VERSION_PARTS}, attributes, redactor),
    )


def _kept(sent: Sent, resource: _Common, keeping: Keeping) -> Span:
    own, redactor, common = sent.attributes, keeping.redactor, _common(sent.attributes, keeping)
    span = Span(sent.trace, sent.id, _role(own), sent.parent, None, sent.start, sent.end)
    if sent.flags & _KNOWS_ITS_PARENT:
        span.has_remote_parent = bool(sent.flags & _HAS_A_REMOTE_PARENT)
    span.agent, span.service = common.agent or resource.agent, common.service or resource.service
    span.conversation = _name(own, ("gen_ai.conversation.id", "session.id"), redactor)
    span.tags, span.version = resource.tags | common.tags, resource.version | common.version
    if not sent.parent or span.has_remote_parent is not False:
        route = str(_first(own, _ROUTES) or "").partition("?")[0]
        span.entrance = _entrance(span.service, f"{sent.name[:_LONGEST_NAME]} {route[:_LONGEST_NAME]}")
    _note_how_it_went(span, sent)
    if span.failed:
        span.error = _error(sent, keeping)
    if span.role == "other":
        return span
    if span.role == "tool":
        span.label = span.tool = _name({**own, "": sent.name or "unnamed"}, _TOOL_NAMES, redactor)
        span.arguments, span.result = (
            _tool_text(_first(own, keys), keeping) for keys in (TOOL_ARGUMENTS, TOOL_RESULTS)
        )
        # The last of these is often the tool's schema, and the same for every call.
        if _first(own, TOOL_ARGUMENTS[:-1]) not in (None, "__REDACTED__"):
            span.request = short_digest(span.arguments)
    else:
        span.response = _name(own, ("gen_ai.response.id",), redactor)
        span.tokens = _tokens(own)
    if span.role == "model" and (asked := signs.tools_asked_for(own)) and (offered := tools_of(own)):
        unknown = [name for name in asked if not is_among(name, offered)][:_MOST_UNKNOWN_TOOLS]
        span.unknown_tools = [to_json_text(name.strip(), redactor)[:_LONGEST_NAME] for name in unknown]
    if span.role in ("agent", "step"):
        # A span's name may quote its task, or hold an id.
        named = common.agent if span.role == "agent" else ""
        span.label = named or short_digest(_NUMBERED_WORD.sub("", sent.name[:_LONGEST_NAME]))[:6]
    span.version |= _version(sent, common.release or resource.release, span.role, keeping)
    return span


def _error(sent: Sent, keeping: Keeping) -> str:
    """Its type and its message, from wherever the instrumentation put them."""
    raised = next((fields for name, fields in reversed(sent.events) if name == "exception"), {})
    said, redactor = {**raised, **sent.attributes, "": sent.message or None}, keeping.redactor
    kind = _name(said, ("error.type", "exception.type"), redactor)
    message = "" if keeping.only_digests else _name(said, ("exception.message", ""), redactor)
    return message if message.startswith(kind) else ": ".join(filter(None, (kind, message)))


def _note_how_it_went(span: Span, sent: Sent) -> None:
    own, is_a_tool = sent.attributes, span.role == "tool"
    span.is_stock = signs.is_stock(sent.scope, own)
    has_an_output = signs.shows_an_output(own, is_a_model=span.role == "model")
    span.has_finished = has_an_output or (sent.status == "ok" and not span.is_stock)
    span.shows_a_request = span.role == "model" and signs.shows_a_request(own)
    # A tool that catches its exception still gives a result, which tells the model of it.
    has_raised = sent.status == "unset" and (is_a_tool or not has_an_output)
    # Queues and other plumbing within a service are cancelled as a matter of course.
    has_raised &= span.role != "other" or not span.parent or bool(span.has_remote_parent)
    span.failed = (
        sent.status == "error"
        or (has_raised and signs.has_an_exception(sent.events))
        or (span.role != "other" and bool(own.get("error.type")))
        or (is_a_tool and signs.says_error(_first(own, TOOL_RESULTS)))
    )
    span.was_cancelled = span.failed and signs.was_cancelled(sent.message, own, sent.events)


@lru_cache(maxsize=1024)
def _entrance(service: str, name: str) -> str:
    return short_digest([service, _WORD_WITH_A_DIGIT.sub("", name)])


def _role(attributes: Attributes) -> Role:
    operation = str(attributes.get("gen_ai.operation.name") or "").strip().lower()
    kind = str(attributes.get("openinference.span.kind") or "").strip().upper()
    if operation == "execute_tool" or kind == "TOOL":
        return "tool"
    requests_a_model = "gen_ai.request.model" in attributes or "llm.request.type" in attributes
    if operation in _MODEL_OPERATIONS or kind == "LLM" or (requests_a_model and not operation and not kind):
        return "model"
    # A judge's own span is no run of the agent.
    if kind == "EVALUATOR" or (not operation and not kind and "gen_ai.evaluation.name" in attributes):
        return "other"
    is_genai = any(key.startswith(_GENAI_PREFIXES) for key in attributes)
    is_named = not operation and not kind and "gen_ai.agent.name" in attributes
    is_a_workflow = attributes.get("traceloop.span.kind") == "workflow"
    # OpenInference takes any of LangGraph's nodes for an agent if it is named so.
    is_an_agent = kind == "AGENT" and "langgraph_node" not in str(attributes.get("metadata"))
    if operation in _AGENT_OPERATIONS or is_an_agent or is_named or (is_a_workflow and is_genai):
        return "agent"
    return "step" if is_genai else "other"


def _version(sent: Sent, release: str, role: Role, keeping: Keeping) -> dict[str, Any]:
    """Under the names that the profile has."""
    parts, redactor, own = keeping.version, keeping.redactor, sent.attributes
    found: dict[str, Any] = {"versions": [release]} if release and "service.version" in parts else {}
    if role != "tool" and own.get("gen_ai.operation.name") != "embeddings":
        if "model" in parts:
            found["models"] = [*filter(None, [_name(own, _MODELS, redactor)])]
        if "prompt" in parts:
            found["prompt"] = prompt_of(own, sent.events)
        if "tools" in parts and (tools := tools_of(own)):
            found["tools"] = [to_json_text(each, redactor) for each in tools]
    return {name: value for name, value in found.items() if value not in ("", [])}


def _chosen(names: Mapping[str, str], attributes: Attributes, redactor: Redactor) -> dict[str, Any]:
    values = {name: (key, attributes[key]) for name, key in names.items() if attributes.get(key) is not None}
    return {name: redactor.under([key], _small(value, redactor)) for name, (key, value) in values.items()}


def _first(attributes: Attributes, keys: Sequence[str]) -> Any:
    for key in keys:
        if (value := attributes.get(key)) is not None:
            return value
    return None


def _name(attributes: Attributes, keys: Sequence[str], redactor: Redactor) -> str:
    value = _first(attributes, keys)
    if not isinstance(value, str | int | float):
        return ""
    return to_json_text(str(value).strip(), redactor)[:_LONGEST_NAME]


def _tool_text(value: Any, keeping: Keeping) -> Any:
    kept = _without_card_numbers(_small(value, keeping.redactor))
    if keeping.only_digests and kept is not None and as_object(kept).keys() != omitted(b"").keys():
        return omitted(canonical_json(kept)) | {"$omitted": "only_digests"}
    return kept


def _without_card_numbers(value: Any) -> Any:
    """Elsewhere bare digits may be a name or a reading, which must stay. Nothing is judged by these."""
    if isinstance(value, dict):
        return {name: _without_card_numbers(each) for name, each in value.items()}
    if isinstance(value, list):
        return [*map(_without_card_numbers, value)]
    return REDACTED if is_a_card_number(value) else value


def _small(value: Any, redactor: Redactor) -> Any:
    """The lake is for verdicts, not transcripts: a longer value is kept as its digest."""
    if value is None:
        return None
    canonical = encode_value(value, redactor)
    return load_canonical(canonical) if len(canonical) <= _MOST_VALUE_BYTES else omitted(canonical)


def _tokens(attributes: Attributes) -> float | None:
    for keys in _TOKENS:
        if counts := [as_count(attributes[key]) for key in keys if key in attributes]:
            return None if None in counts else float(sum(filter(None, counts)))
    return None
