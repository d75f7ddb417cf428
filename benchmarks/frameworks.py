"""Agents on three frameworks, with no code of ours in them: each is adopted, and falls to a broken tool."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from live import environment_with, live, until
from timing import GLASSMIND

AGENTS = Path(__file__).parents[1] / "examples" / "traced"
FRAMEWORKS = ("pydantic_ai", "openai_agents", "langgraph")
TICKETS = 60


def adopt_and_falsify(scratch: Path) -> dict[str, Any]:
    python = environment_with(scratch / "frameworks-env", "-r", str(AGENTS / "requirements.txt")) / "python"
    return {name: _story(python, name, scratch) for name in FRAMEWORKS}


def _story(python: Path, framework: str, scratch: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(dir=scratch) as folder, live(Path(folder)) as service:

        def work(**more: str) -> None:
            settings = {
                "OTEL_EXPORTER_OTLP_ENDPOINT": str(service.http.base_url),
                "OTEL_SERVICE_NAME": "helpdesk",
            }
            quiet = {"LANGSMITH_TRACING": "false", "PYTHONDONTWRITEBYTECODE": "1"}
            command = [python, AGENTS / f"on_{framework}.py", str(TICKETS)]
            subprocess.run(command, env=os.environ | settings | quiet | more, check=True, capture_output=True)

        def glassmind(*arguments: str) -> str:
            command = [GLASSMIND, *arguments, "--home", folder]
            return subprocess.run(command, capture_output=True, text=True, check=False).stdout

        def answer() -> str:
            return service.http.get("/v1/agents/helpdesk/can?suite=traces&tool=look_up_order").json()[
                "answer"
            ]

        work()
        counted = "SELECT sum(n) AS n FROM measurements WHERE metric = 'steps'"
        until(lambda: str(TICKETS) in glassmind("query", counted), "all traces")
        glassmind("draft", "--adopt")
        adopted, before = service.states("helpdesk"), answer()
        work(SHOP_IS_BROKEN="1")
        service.alerted("falsified")
        until(lambda: service.states("helpdesk")["tool_error_rate.look_up_order"] == "falsified", "the fall")
        if set(adopted.values()) != {"live"} or (before, answer()) != ("yes", "no"):
            raise SystemExit(
                f"{framework}: the claims were {adopted}, and `can` said {before}, then {answer()}."
            )
        claims = service.claims("helpdesk")
        return {
            "adopted": sorted(adopted),
            "falsified": sorted(each["metric"] for each in claims if each["state"] == "falsified"),
            "version": claims[0]["versions"][-1]["profile"],
        }
