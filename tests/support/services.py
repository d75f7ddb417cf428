"""A real SMTP server, and stand-ins for Slack and PagerDuty that refuse what their schemas do not allow.

The schemas restate PagerDuty's OpenAPI file for Events API v2, and the `MessageAttachment` type of Slack's
own SDK with the limits of its blocks. They are closed, so that a misspelt field fails.
"""

import email
import email.policy
import json
import re
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from jsonschema import Draft202012Validator

from support.servers import HOST, Server, free_port

HOSTS = ("events.pagerduty.com", "slack.com", "hooks.slack.com")
ROUTING_KEY = "0123456789abcdef" * 2
BOT_TOKEN = "xoxb-1234-1234-abc124"


def _object(*required, **properties):
    return {
        "type": "object",
        "required": [*required],
        "properties": properties,
        "additionalProperties": False,
    }


def _text(longest=40_000, **more):
    return {"type": "string", "minLength": 1, "maxLength": longest, **more}


def _list(items, longest=100):
    return {"type": "array", "items": items, "minItems": 1, "maxItems": longest}


_PAGERDUTY_EVENT = _object(
    "routing_key",
    "event_action",
    routing_key={"const": ROUTING_KEY},
    event_action={"enum": ["trigger", "acknowledge", "resolve"]},
    dedup_key=_text(255),
    client=_text(),
    links=_list(_object("href", href=_text(pattern="^https?://"), text=_text())),
    images=_list(_object("src", src=_text(pattern="^https://"), href=_text(), alt=_text())),
    payload=_object(
        "summary",
        "severity",
        "source",
        summary=_text(1024),
        severity={"enum": ["critical", "error", "warning", "info"]},
        custom_details={"type": "object"},
        **dict.fromkeys(("source", "component", "group", "class", "timestamp"), _text()),
    ),
) | {
    "if": {"properties": {"event_action": {"const": "trigger"}}},
    "then": {"required": ["payload"]},
    "else": {"required": ["dedup_key"]},
}


def _slack_text(longest, *types):
    return _object("type", "text", type={"enum": [*types]}, text=_text(longest), emoji={"type": "boolean"})


_ANY_TEXT = _slack_text(3000, "plain_text", "mrkdwn")
_SLACK_BLOCKS = [
    _object("type", "text", type={"const": "header"}, text=_slack_text(150, "plain_text")),
    _object("type", "text", type={"const": "section"}, text=_ANY_TEXT),
    _object("type", "elements", type={"const": "context"}, elements=_list(_ANY_TEXT, 10)),
]
_SLACK_ATTACHMENT = _object(
    title=_text(),
    text=_text(),
    fallback=_text(),
    color=_text(pattern="^(good|warning|danger|#[0-9A-Fa-f]{6})$"),
    footer=_text(300),
    ts={"type": ["string", "number"]},
    blocks=_list({"oneOf": _SLACK_BLOCKS}, 50),
) | {"anyOf": [{"required": [name]} for name in ("text", "fallback", "blocks")]}
_SLACK_MESSAGE = _object(
    channel=_text(),
    username=_text(),
    text=_text(),
    mrkdwn={"type": "boolean"},
    attachments=_list(_SLACK_ATTACHMENT),
) | {"anyOf": [{"required": [name]} for name in ("text", "attachments")]}


class Cloud(Server):
    """Both services, behind a proxy that passes nothing on: their addresses are fixed in Apprise."""

    pagerduty = f"pagerduty://{ROUTING_KEY}@unused"
    slack_hook = "https://hooks.slack.com/services/T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7"

    def __init__(self, certificate):
        super().__init__(_CloudHandler)
        self.tls, self.refused = certificate.for_a_server(), []
        self.events, self.incidents, self.is_down = [], {}, False
        self.channels, self.archived = defaultdict(list), set()
        proxy = f"http://{HOST}:{self.port}"
        self.environment = {"https_proxy": proxy, "no_proxy": HOST, "REQUESTS_CA_BUNDLE": certificate.path}

    def open_incidents(self):
        return [event["payload"]["summary"] for event in self.incidents.values()]

    def answer(self, address, authorization, body):
        schema = _PAGERDUTY_EVENT if "pagerduty" in address else _SLACK_MESSAGE
        if errors := [error.message for error in Draft202012Validator(schema).iter_errors(body)]:
            self.refused += errors
            return 400, "invalid"
        if self.is_down:
            return 503, "down"
        if address == "events.pagerduty.com/v2/enqueue":
            return self._enqueue(body)
        if address == "slack.com/api/chat.postMessage" and authorization == f"Bearer {BOT_TOKEN}":
            if body["channel"] in self.archived:
                return 200, json.dumps({"ok": False, "error": "is_archived"})
            self.channels[body["channel"]].append(body)
            return 200, json.dumps({"ok": True, "channel": "C1", "ts": "1.0"})
        if re.fullmatch(r"hooks\.slack\.com/services/T\w+/\w+/\w+", address):
            self.channels["hook"].append(body)
            return 200, "ok"
        return 404, "not found"

    def _enqueue(self, event):
        self.events.append(event)
        key = event.get("dedup_key", f"made up {len(self.events)}")
        if event["event_action"] == "trigger":
            self.incidents.setdefault(key, event)
        elif event["event_action"] == "resolve":
            self.incidents.pop(key, None)
        return 202, json.dumps({"status": "success", "message": "Event processed", "dedup_key": key})


class _CloudHandler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as secure:
            _CloudHandler(secure, self.client_address, self.server)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, text = self.server.answer(
            self.headers["Host"] + self.path, self.headers["Authorization"], body
        )
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Mailboxes:
    """`mail` holds what each address got. Those in `unknown` bounce."""

    def __init__(self):
        self.port, self.mail, self.unknown = free_port(), defaultdict(list), set()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.unknown:
            return "550 5.1.1 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        for address in envelope.rcpt_tos:
            self.mail[address].append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@contextmanager
def smtp_server(certificate, password):
    """As a provider's: it takes nothing before STARTTLS and a login."""
    boxes = Mailboxes()
    controller = Controller(
        boxes,
        HOST,
        boxes.port,
        ready_timeout=60,
        server_hostname="mail.test",
        tls_context=certificate.for_a_server(),
        require_starttls=True,
        auth_required=True,
        authenticator=lambda *given: AuthResult(
            success=given[-1].password == password.encode(), handled=False
        ),
    )
    controller.start()
    try:
        yield boxes
    finally:
        controller.stop()
