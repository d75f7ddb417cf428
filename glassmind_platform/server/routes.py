"""The routes. They only wire."""

import time
from dataclasses import dataclass
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from glassmind_platform.queries.can import ability_of, case_of, tag_of
from glassmind_platform.redaction.showing import show_by, shown
from glassmind_platform.server import metrics, posts
from glassmind_platform.server.access import Guard, Tokens
from glassmind_platform.server.answers import JSON, PROTOBUF, json_answer, media_type, otlp_answer, refusal
from glassmind_platform.server.door import Door
from glassmind_platform.server.judge import Judge
from glassmind_platform.server.pages import Pages
from glassmind_platform.text import nearest_names


def application(door: Door, judge: Judge, pages: Pages, tokens: Tokens | None) -> Starlette:
    taking, telling = _Taking(door, judge), _Telling(door, judge)
    return Starlette(
        routes=[
            Route("/v1/traces", taking.otlp, methods=["POST"]),
            Route("/v1/logs", taking.otlp, methods=["POST"]),
            Route("/v1/scores", taking.scores, methods=["POST"]),
            Route("/v1/receipts", taking.receipts, methods=["POST"]),
            Route("/v1/agents/{agent:path}/can", telling.can),
            Route("/v1/agents/{agent:path}", telling.agent),
            Route("/healthz", telling.health),
            Route("/metrics", telling.metrics),
            *pages.routes(),
        ],
        middleware=[Middleware(Guard, tokens=tokens)],
        exception_handlers={HTTPException: refusal},
    )


@dataclass(frozen=True)
class _Taking:
    door: Door
    judge: Judge

    async def otlp(self, request: Request) -> Response:
        door, is_logs, kind = self.door, request.scope["path"] == "/v1/logs", media_type(request)
        if kind not in (JSON, PROTOBUF):
            raise HTTPException(415, f"Content-Type is neither {PROTOBUF} nor {JSON}. Send one of them.")

        def store(body: bytes) -> int:
            delivery = posts.otlp(body, door.keeping, is_json=kind == JSON, is_logs=is_logs)
            door.room.put(delivery.spans, delivery.scores, time.time(), wait=door.config.traces.wait)
            door.taken.update(spans=len(delivery.spans), scores=len(delivery.scores))
            return delivery.rejected

        rejected = await door.take(request, store)
        if is_logs:
            why = "An evaluation needs a valid trace id, or gen_ai.response.id."
            return otlp_answer(request, "rejectedLogRecords", rejected, why)
        return otlp_answer(request, "rejectedSpans", rejected, "A span needs a valid trace id and span id.")

    async def scores(self, request: Request) -> Response:
        def store(body: bytes) -> dict[str, Any]:
            scores = posts.scores(body, self.door.keeping.redactor)
            self.door.room.put([], scores, time.time())
            self.door.taken.update(scores=len(scores))
            claims = [(each.agent, each.metric) for each in self.door.config.claim]
            doubts = posts.doubts_about(scores, self.judge.agents, claims)
            return {"accepted": len(scores)} | ({"warnings": doubts} if doubts else {})

        return json_answer(await self.door.take(request, store))

    async def receipts(self, request: Request) -> Response:
        def store(body: bytes) -> dict[str, Any]:
            lines, refused = posts.receipts(body)
            if lines:
                self.door.room.put_receipts(b"".join(lines), time.time())
            self.door.taken.update(receipts=len(lines))
            return {"accepted": len(lines), "refused": self.door.keeping.redactor.data(refused)}

        return json_answer(await self.door.take(request, store))


@dataclass(frozen=True)
class _Telling:
    door: Door
    judge: Judge

    async def agent(self, request: Request) -> Response:
        name, agents = request.path_params["agent"], (await self.judge.standing()).agents
        show_by(self.door.keeping.redactor)
        if name not in agents:
            others = (
                f"The agents are: {nearest_names(name, list(agents))}"
                if agents
                else "None has been heard yet"
            )
            raise HTTPException(404, f"There is no such agent. {others}.")
        return json_answer(agents[name].status)

    async def can(self, request: Request) -> Response:
        name, query = request.path_params["agent"], request.query_params
        if not query.get("suite"):
            raise HTTPException(400, "The question names no suite. Add ?suite=traces, or your suite's name.")
        show_by(self.door.keeping.redactor)
        known = (await self.judge.standing()).agents.get(name)
        # The claims are redacted already, and redacting them again would take most of the time.
        asked = shown((name, query["suite"], _tags_of(request)))
        return json_answer(ability_of(known, *asked, doubt=self.judge.doubt))

    async def health(self, _: Request) -> Response:
        """Open to all, so it names no cause."""
        is_well = not (self.judge.problem or self.door.is_failing)
        return json_answer({"status": "ok" if is_well else "failing"}, 200 if is_well else 503)

    async def metrics(self, _: Request) -> Response:
        text = metrics.exposition(await self.judge.standing(), self.door.taken, self.judge)
        return Response(text, media_type=metrics.MEDIA_TYPE)


def _tags_of(request: Request) -> dict[str, Any]:
    """`tag=language:de`, `language=de` and `tags={"language": "de"}` say the same. `tool` is a tag too."""
    tags: list[tuple[str, Any]] = []
    for name, value in request.query_params.multi_items():
        if name in ("tag", "tags") and value.startswith("{"):
            try:
                tags += msgspec.json.decode(value, type=dict[str, str | bool | float]).items()
            except msgspec.DecodeError as error:
                raise HTTPException(400, f"`{name}` is no JSON object of plain values: {error}.") from None
        elif name in ("tag", "tags"):
            tags += map(tag_of, filter(None, value.split(",") if name == "tags" else [value]))
        elif name != "suite" and value:
            tags.append((name.removeprefix("tag."), value))
    return case_of(tags)
