"""A program of Dagster's, which ends with its children when its input does: even if `ui` is killed."""

import os
import signal
import sys
import threading
import traceback
from importlib.metadata import entry_points


def serve() -> None:
    # A shell starts background jobs with SIGINT ignored, and Dagster's processes stop each other with it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    lifeline = os.dup(sys.stdin.fileno())
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())

    def interrupt_at_end_of_input() -> None:
        os.read(lifeline, 1)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt_at_end_of_input, daemon=True).start()
    try:
        del sys.argv[0]
        entry_points(group="console_scripts")[sys.argv[0]].load()()
    except Exception:
        traceback.print_exc()
    finally:
        # Dagster leaves runs to finish by themselves.
        if os.getpgrp() == os.getpid():
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            os.killpg(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    serve()
