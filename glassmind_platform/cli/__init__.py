"""The command line. A command imports what it needs when it runs, so that `--help` stays quick."""

import gc
import os
import sys
from collections.abc import Sequence

from glassmind_platform.errors import GlassmindError

_INTERRUPTED = 130


def main() -> None:
    # Imports make hundreds of thousands of objects that all stay, and searching them for cycles is wasted.
    # A run makes the most, and ends soon. The service must still collect its own.
    gc.set_threshold(1_000_000 if sys.argv[1:2] == ["run"] else 200_000)
    # Polars would give freed memory back after half a second, and the next step would ask for it again.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:10000")
    code = run_command(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def run_command(arguments: Sequence[str]) -> int:
    """Run one command and return its exit code. Errors become messages, and never tracebacks."""
    import typer

    from glassmind_platform.cli import output
    from glassmind_platform.cli.app import app
    from glassmind_platform.redaction.showing import DEFAULT_RULES, errors_shown, show_by

    as_json = "--json" in arguments
    output.prepare_streams()
    show_by(DEFAULT_RULES)
    try:
        return int(app(list(arguments), prog_name="glassmind", standalone_mode=False) or 0)
    except GlassmindError as error:
        return output.fail(str(error), error.exit_code, as_json)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        hint = f"\nSee `{context.command_path} --help`." if context else ""
        return output.fail(error.format_message() + hint, error.exit_code, as_json)
    except (typer.Abort, KeyboardInterrupt):
        return output.fail(
            "Interrupted. The next run completes whatever this one began.", _INTERRUPTED, as_json
        )
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return output.fail(f"{error.filename or 'glassmind'}: {error.strerror or error}.", 1, as_json)
    except Exception as error:
        if os.environ.get("GLASSMIND_TRACEBACK"):
            with errors_shown():
                raise
        cause = f"Glass Mind failed with {type(error).__name__}: {error}"
        return output.fail(
            f"{cause}\nThis is a fault of ours. GLASSMIND_TRACEBACK=1 shows where.", 1, as_json
        )
