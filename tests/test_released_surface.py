"""What was released stays. Run this file to add what is new to the list, which never shrinks."""

import inspect
from pathlib import Path

import typer

import glassmind_platform
from glassmind_platform import authority, importers
from glassmind_platform.cli.app import app
from glassmind_platform.config.model import Config
from glassmind_platform.pipeline.views.catalog import TABLES

RELEASED = Path(__file__).parent / "data" / "released-surface.txt"


def commands(command, name):
    yield name
    yield from (f"{name} {flag}" for each in command.params for flag in each.opts if flag.startswith("-"))
    for word, each in getattr(command, "commands", {}).items():
        yield from commands(each, f"{name} {word}")


def settings():
    schema = Config.model_json_schema()
    for model, definition in {"Config": schema, **schema["$defs"]}.items():
        yield from (f"setting {model}.{name}" for name in definition.get("properties", ()))


def names():
    for package in (glassmind_platform, authority, importers):
        for name in package.__all__:
            yield f"python {package.__name__}.{name}"
            if inspect.isfunction(value := getattr(package, name)):
                yield from (f"python {name}({each})" for each in inspect.signature(value).parameters)


def surface():
    columns = (f"column {name}.{column}" for name, table in TABLES.items() for column in table.columns)
    return {*commands(typer.main.get_command(app), "glassmind"), *settings(), *names(), *columns}


def test_every_released_command_flag_setting_name_and_column_is_still_there():
    released = set(RELEASED.read_text().splitlines())
    assert {"glassmind run --snapshot", "column packets.observation_integrity"} <= released
    assert released - surface() == set()


if __name__ == "__main__":
    before = RELEASED.read_text().splitlines() if RELEASED.exists() else []
    RELEASED.write_text("".join(f"{line}\n" for line in sorted({*before, *surface()})))
