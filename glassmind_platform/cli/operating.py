"""`ui` and `alerts`: running unattended."""

import os
import signal
import threading
from typing import Annotated

import typer

from glassmind_platform.cli.options import Home, Json, open_workspace
from glassmind_platform.cli.output import day_and_time, note, print_json, say, table
from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.text import plural

alerts = typer.Typer(help="List alerts, try the targets, and send what is kept.", rich_markup_mode=None)


def register(app: typer.Typer) -> None:
    app.command()(ui)
    app.add_typer(alerts, name="alerts")


def ui(
    port: Annotated[
        int,
        typer.Option(min=0, max=65_535, help="Of Dagster's UI, on 127.0.0.1. 0 picks free ports for both."),
    ] = 3000,
    app_port: Annotated[
        int | None, typer.Option(min=0, max=65_535, help="Of the service. Default: 4318. 0 picks a free one.")
    ] = None,
    host: Annotated[
        str,
        typer.Option(
            help="The service's address. Beyond loopback, set GLASSMIND_WRITE_TOKEN and GLASSMIND_READ_TOKEN."
        ),
    ] = "127.0.0.1",
    no_dagster_ui: Annotated[
        bool, typer.Option("--no-dagster-ui", help="Run everything but Dagster's UI.")
    ] = False,
    home: Home = None,
    as_json: Json = False,
) -> int:
    """Run unattended: take OpenTelemetry, watch the inbox, keep schedules, alert and serve Dagster's UI."""
    stop, is_up = threading.Event(), threading.Event()
    previous = {each: signal.signal(each, lambda *_: stop.set()) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        from glassmind_platform.orchestration.service import Service, workspace_to_serve
        from glassmind_platform.server.access import tokens_for
        from glassmind_platform.server.serving import serving
        from glassmind_platform.workspace.links import OTLP_PORT

        tokens = tokens_for(host)
        workspace, problem = workspace_to_serve(home)
        service = Service(workspace, None if no_dagster_ui else port, note)
        app_port = (port and OTLP_PORT) if app_port is None else app_port

        def on_ready() -> None:
            while not app.is_ready():
                if stop.wait(0.05):
                    return
            is_up.set()
            if as_json:
                urls = {"app": app.url, "url": service.url, "lineage": service.lineage_url}
                print_json(urls | {"home": workspace.home, "pid": os.getpid(), "log": service.log})
            else:
                inbox = workspace.bucket_inbox or workspace.inbox
                say(f"Watching {inbox}. Alerts appear here. Ctrl-C stops it.")
                say(f"Send traces with OTEL_EXPORTER_OTLP_ENDPOINT={app.url}")
                if service.lineage_url:
                    say(f"Lineage: {service.lineage_url}")

        if problem:
            note(f"warning: {problem}\nNothing is judged until that is mended.")
        elif not workspace.config.alerts.urls:
            note("warning: [alerts] has no urls, so alerts reach only this terminal and the lake.")
        with (
            service.pulse.telling_of_its_end(),
            service.only_one(),
            serving(workspace, host, app_port, tokens, note) as app,
        ):
            note("Starting Dagster.")
            service.run(stop, on_ready)
    except GlassmindError as error:
        if not is_up.is_set():
            raise
        note(str(error))  # The one JSON document is out already.
        return error.exit_code
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)
    note("Stopped.")
    return 0


@alerts.command("list")
def list_alerts(
    limit: Annotated[int, typer.Option(min=1, help="How many of the newest.")] = 50,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """List alerts, oldest first, with the targets that have yet to get them."""
    from dataclasses import asdict

    from glassmind_platform.alerts.journal import Journal
    from glassmind_platform.alerts.targets import name_targets
    from glassmind_platform.alerts.telling import describe

    workspace = open_workspace(home)
    book = Journal(workspace.home, workspace).history
    found = [describe(workspace, each) for each in list(book.alerts.values())[-limit:]]
    owed_to: dict[str, list[str]] = {}
    for target, owed in book.owed(name_targets(workspace.config.alerts.urls)).items():
        for each in owed:
            owed_to.setdefault(each.alert_id, []).append(target)
    if as_json:
        print_json({"alerts": [asdict(each) | {"owed_to": owed_to.get(each.id, [])} for each in found]})
    elif not found:
        say("There has been no alert.")
    else:
        table(
            ["raised", "alert", "what", "not yet at"],
            (
                [day_and_time(each.raised_at), each.id, each.headline, ", ".join(owed_to.get(each.id, []))]
                for each in found
            ),
        )


@alerts.command("test")
def try_each_target(home: Home = None, as_json: Json = False) -> int:
    """Send a test message to each target, and one heartbeat. Exits 1 if any fails."""
    from glassmind_platform.alerts.sending import try_targets

    workspace = open_workspace(home)
    results = try_targets(workspace.config.alerts, workspace.home.name)
    if not results:
        raise UsageError('glassmind.toml names no target.\nAdd [alerts] with urls = ["${SLACK_URL}"].')
    if as_json:
        targets = [{"target": name, "delivered": not why, "reason": why} for name, why in results.items()]
        print_json({"targets": targets})
    else:
        for name, why in results.items():
            say(
                f"{name}: ",
                ("failed", "bold red") if why else ("delivered", "green"),
                f": {why}." if why else "",
            )
    return int(any(results.values()))


@alerts.command("send")
def send_kept(home: Home = None, as_json: Json = False) -> int:
    """Try now to deliver the alerts that are kept. Exits 1 if any stays undelivered."""
    from glassmind_platform.alerts.telling import tell
    from glassmind_platform.cli.show_run import show_told

    told = tell(open_workspace(home))
    show_told(told)
    if as_json:
        print_json({"undelivered": told.undelivered})
    else:
        count = len(told.undelivered)
        say(f"{plural(count, 'target')} could not be reached." if count else "Every alert is delivered.")
    return int(bool(told.undelivered))
