"""Great Expectations, in a process of its own.

Importing it takes seconds and a quarter of a gigabyte. Started early, it loads on another core while
this process reads files. The two speak one JSON document a line.
"""

import atexit
import json
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from typing import IO, Any

from glassmind_platform.errors import GlassmindError

Expectation = tuple[str, dict[str, Any]]
"""The name of a class in `great_expectations.expectations`, and its arguments."""


@dataclass(frozen=True)
class Validation:
    expectation: str
    success: bool
    unexpected_rows: list[int]
    observed: Any


class Validator:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._errors: IO[bytes] | None = None
        self._lock = threading.RLock()
        atexit.register(self.close)

    def warm_up(self) -> None:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.close()
                self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
                command = [sys.executable, "-P", "-m", f"{__package__}.expectations_process"]
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._errors,
                    start_new_session=True,
                )

    def validate(
        self, suite: str, columns: dict[str, list[Any]], expectations: list[Expectation]
    ) -> list[Validation]:
        """One result for each expectation, in their order."""
        request = json.dumps({"suite": suite, "columns": columns, "expectations": expectations}, default=str)
        with self._lock:
            self.warm_up()
            answer = self._ask(request.encode() + b"\n")
        return [Validation(**each) for each in json.loads(answer)]

    def close(self) -> None:
        if self._process is not None and self._errors is not None:
            self._process.kill()
            self._process.communicate()
            self._errors.close()
        self._process = self._errors = None

    def _ask(self, request: bytes) -> bytes:
        process, errors = self._process, self._errors
        assert process and process.stdin and process.stdout and errors  # noqa: PT018
        try:
            process.stdin.write(request)
            process.stdin.flush()
            answer = process.stdout.readline()
        except BrokenPipeError:
            answer = b""
        if not answer:
            errors.seek(0)
            cause = (errors.read().decode(errors="replace").strip().splitlines() or ["its process died"])[-1]
            raise GlassmindError(f"Great Expectations failed: {cause}\nNothing was judged. Run again.")
        return answer


validator = Validator()
