"""The process behind `sending.send`. No answer quotes a URL, a log line or a server."""

import hashlib
import json
import logging
import os
import re
import sys
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, Final

_NO_CONNECTION: Final = "it cannot be reached. Check its host and port"
_STATUS = re.compile(r"\berror=([3-5]\d\d)\b")
_overheard: ContextVar[list[str]] = ContextVar("overheard")


class _Listener(logging.Handler):
    """Apprise says why it failed only in its log, from threads that inherit our context."""

    def emit(self, record: logging.LogRecord) -> None:
        _overheard.get([]).append(record.getMessage())


class _ByRecipient:
    """For a subclass of an Apprise service, which asks before each recipient and reports after it."""

    errand: dict[str, Any]
    reached: list[str]

    def is_delivered(self, key: Any, per_message: bool = False) -> bool:
        name, only = _name_of(key), self.errand["only"]
        return name is not None and (name not in only if only else name in self.errand["skip"])

    def mark_delivered(self, key: Any, per_message: bool = False) -> None:
        if name := _name_of(key):
            self.reached.append(name)


def _name_of(key: Any) -> str | None:
    """A recipient is an address or a token, which the log must not hold. A bare object stands for all."""
    return None if type(key) is object else hashlib.sha256(repr(key).encode()).hexdigest()[:8]


def serve() -> None:
    order = json.load(sys.stdin)
    output, sys.stdout = sys.stdout, sys.stderr
    logging.getLogger("apprise").addHandler(_Listener(logging.WARNING))
    answers: dict[str, list[dict[str, Any]]] = {}
    threads = []
    for name, request in order["requests"].items():
        url, errands = request["url"], request["errands"]
        answers[name] = [{"failure": order["late"], "reached": []} for _ in errands]
        steps = [
            _prepare(url, errand, answer["reached"], order["timeout"])
            for errand, answer in zip(errands, answers[name], strict=True)
        ]
        threads.append(threading.Thread(target=_take, args=(steps, answers[name]), daemon=True))
    deadline = time.monotonic() + order["timeout"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    print(json.dumps(answers), file=output, flush=True)
    os._exit(0)  # Without waiting for a thread that a target holds.


def _take(steps: list[Callable[[], str | None]], answers: list[dict[str, Any]]) -> None:
    for step, answer in zip(steps, answers, strict=True):
        try:
            answer["failure"] = step()
        except Exception as error:
            answer["failure"] = f"sending failed with {type(error).__name__}"


def _prepare(
    url: str, errand: dict[str, Any] | None, reached: list[str], timeout: float
) -> Callable[[], str | None]:
    if errand is None:
        return partial(_fetch, url, timeout)
    try:
        service = _service(url)
    except Exception:
        return lambda: "Apprise does not understand its URL (a webhook is json://). Correct it under [alerts]"
    service.errand, service.reached = errand, reached
    # Apprise would hang up after 4 s, and a slower target would get its alerts again at every try.
    # The deadline in `serve` comes first, and a URL's own `cto` and `rto` stand.
    for limit in ("socket_connect_timeout", "socket_read_timeout"):
        vars(service).setdefault(limit, timeout + 1)
    return partial(_notify, service, errand)


def _service(url: str) -> Any:
    import apprise
    from apprise.plugins import url_to_dict

    # Apprise's own icons would have every reader fetch from its host.
    asset = apprise.AppriseAsset(
        app_id="Glass Mind", app_desc="Glass Mind", image_url_mask="", image_url_logo="", async_mode=False
    )
    kind: Any = type(apprise.Apprise.instantiate(url, asset=asset, suppress_exceptions=False))
    settings = url_to_dict(url) | {"asset": asset}  # type: ignore[no-untyped-call]
    return type(kind.__name__, (_ByRecipient, kind), {})(**settings)


def _notify(service: Any, errand: dict[str, Any]) -> str | None:
    import apprise

    title, body = _fit(service, errand)
    _overheard.set([])
    sender = apprise.Apprise()
    sender.add(service)
    if sender.notify(body, title, errand["message"]["severity"], body_format=apprise.NotifyFormat.TEXT):
        return None
    said = " ".join(_overheard.get())
    if status := _STATUS.search(said):
        return f"it answered with HTTP status {status[1]}"
    if "connection error" in said.lower():
        return "the connection failed. Check its host, port and login"
    if service.reached or errand["skip"]:
        return "not all of its recipients took the message. `apprise -vv -b test URL` shows which"
    return "it did not take the message. `apprise -vv -b test URL` shows why"


def _fit(service: Any, errand: dict[str, Any]) -> tuple[str, str]:
    """Sets the service up for this errand. Returns the title and the body that it is to send."""
    from apprise.plugins.custom_json import NotifyJSON
    from apprise.plugins.email import NotifyEmail

    message = errand["message"]
    if errand["incident"]:
        service.dedup, service.action = errand["incident"], "resolve" if errand["resolves"] else "trigger"
        service.click = service.click or message["fields"]["url"]
        service.details |= {"alert": message["bodies"][0]}
        return "", message["title"]  # All that is sent as text becomes the incident's name.
    if isinstance(service, NotifyJSON):
        service.payload_extras = message["fields"] | service.payload_extras
    elif isinstance(service, NotifyEmail):
        # A copy that bounced would fail the whole mail, and the others would get it again.
        copied = (service.cc | service.bcc) - {address for _, address in service.targets}
        service.targets += [(service.names.get(address, False), address) for address in sorted(copied)]
        service.cc, service.bcc = set(), set()
    # Escapes take room, and some services count the title in.
    room = 0.9 * service.body_maxlen - len(message["title"])
    return message["title"], next(
        (each for each in message["bodies"] if len(each) <= room), message["bodies"][-1]
    )


def _fetch(url: str, timeout: float) -> str | None:
    if not url.lower().startswith(("http://", "https://")):
        return "its URL does not begin with http:// or https://. Correct it under [alerts]"
    try:
        urllib.request.urlopen(url, timeout=timeout).close()
    except urllib.error.HTTPError as error:
        return f"it answered with HTTP status {error.code}"
    except OSError:
        return _NO_CONNECTION
    return None


if __name__ == "__main__":
    serve()
