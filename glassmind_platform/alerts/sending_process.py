"""The process behind `sending.send`. No answer quotes a URL, a log line or a server."""

import json
import logging
import os
import re
import sys
import threading
import time
import urllib.error
import urllib.request
from contextvars import ContextVar
from typing import Any, Final

_NO_CONNECTION: Final = "it cannot be reached. Check its host and port"
_STATUS = re.compile(r"\berror=([1-5]\d\d)\b")
_overheard: ContextVar[list[str]] = ContextVar("overheard")


class _Listener(logging.Handler):
    """Apprise returns only true or false, and says why in its log, from threads that inherit our context."""

    def emit(self, record: logging.LogRecord) -> None:
        _overheard.get([]).append(record.getMessage())


def _reason(said: str) -> str:
    if status := _STATUS.search(said):
        return f"it answered with HTTP status {status[1]}"
    if "connection error" in said.lower():
        return "the connection failed. Check its host, port and login"
    return "it did not take the message. `apprise -vv URL` shows why"


def serve() -> None:
    order = json.load(sys.stdin)
    output, sys.stdout = sys.stdout, sys.stderr
    logging.getLogger("apprise").addHandler(_Listener(logging.WARNING))
    answers: dict[str, str | None] = {}

    def run(name: str, service: Any, request: dict[str, Any]) -> None:
        try:
            if request["message"] is None:
                answers[name] = _fetch(request["url"], order["timeout"])
            else:
                answers[name] = _notify(service, request["message"], order["timeout"])
        except Exception as error:
            answers[name] = f"sending failed with {type(error).__name__}"

    threads = [
        threading.Thread(
            target=run, args=(name, each["message"] and _service(each["url"]), each), daemon=True
        )
        for name, each in order["requests"].items()
    ]
    deadline = time.monotonic() + order["timeout"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    print(json.dumps(dict(answers)), file=output, flush=True)
    os._exit(0)  # Without waiting for a thread that a target holds.


def _service(url: str) -> Any:
    import apprise

    # Apprise's own icons would have every reader fetch from its host.
    asset = apprise.AppriseAsset(
        app_id="Glass Mind", app_desc="Glass Mind", image_url_mask="", image_url_logo="", async_mode=False
    )
    try:
        return apprise.Apprise.instantiate(url, asset=asset)
    except Exception:
        return None


def _notify(service: Any, message: dict[str, Any], timeout: float) -> str | None:
    import apprise
    from apprise.plugins.custom_json import NotifyJSON

    if service is None:
        return "Apprise does not understand its URL (a webhook is json://). Correct it under [alerts]"
    # Apprise would hang up after 4 s, and a slower target would get its alerts again at every try.
    # The deadline in `serve` comes first, and a URL's own `cto` and `rto` stand.
    for limit in ("socket_connect_timeout", "socket_read_timeout"):
        vars(service).setdefault(limit, timeout + 1)
    # Escapes take room, and some services count the title in.
    room = 0.9 * service.body_maxlen - len(message["title"])
    body = next((each for each in message["bodies"] if len(each) <= room), message["bodies"][-1])
    if isinstance(service, NotifyJSON):
        service.payload_extras = message["fields"] | service.payload_extras
    _overheard.set([])
    sender = apprise.Apprise()
    sender.add(service)
    sent = sender.notify(body, message["title"], message["severity"], body_format=apprise.NotifyFormat.TEXT)
    return None if sent else _reason(" ".join(_overheard.get()))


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
