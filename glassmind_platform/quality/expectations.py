"""Great Expectations, in a process of its own that starts only for a question that it has not answered yet.

Importing it takes seconds and a quarter of a gigabyte, and most runs ask what earlier ones asked. So its
answers are kept in the user's cache folder, under a digest of the question. The two processes speak one
JSON document a line.
"""

import atexit
import hashlib
import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, Final

from platformdirs import user_cache_path

from glassmind_platform.errors import GlassmindError

Expectation = tuple[str, dict[str, Any]]
"""The name of a class in `great_expectations.expectations`, and its arguments."""
_SCRIPT: Final = Path(__file__).with_name("expectations_process.py")
_MOST_ANSWERS: Final = 500


@dataclass(frozen=True)
class Validation:
    expectation: str
    success: bool
    unexpected_rows: list[int]


class Validator:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._errors: IO[bytes] | None = None
        self._lock = threading.RLock()
        atexit.register(self.close)

    def warm_up_if_needed(self) -> None:
        """With no answers kept, it loads on another core while this process reads files."""
        if not _kept_answers():
            self.warm_up()

    def warm_up(self) -> None:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.close()
                self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
                command = [sys.executable, "-P", "-m", f"{__package__}.{_SCRIPT.stem}"]
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._errors,
                    start_new_session=True,
                )

    def validate(
        self, suite: str, columns: dict[str, list[Any]], expectations: Sequence[Expectation]
    ) -> list[Validation]:
        """One result for each expectation, in their order."""
        request = json.dumps({"suite": suite, "columns": columns, "expectations": expectations}, default=str)
        question = hashlib.sha256(request.encode()).hexdigest()
        with self._lock:
            if (answer := _kept_answers().get(question)) is None:
                self.warm_up()
                answer = self._ask(request.encode() + b"\n").decode()
                _keep(question, answer)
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


def _answers_file() -> Path:
    return user_cache_path("glassmind") / _file_name()


@cache
def _file_name() -> str:
    """After all else that an answer depends on."""
    libraries = "-".join(map(version, ("great-expectations", "pandas")))
    return f"checks-{libraries}-{hashlib.sha256(_SCRIPT.read_bytes()).hexdigest()[:8]}.json"


def _kept_answers() -> dict[str, str]:
    try:
        return dict(json.loads(_answers_file().read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _keep(question: str, answer: str) -> None:
    newest = [*_kept_answers().items(), (question, answer)][-_MOST_ANSWERS:]
    with suppress(OSError):
        _answers_file().parent.mkdir(parents=True, exist_ok=True)
        _answers_file().write_text(json.dumps(dict(newest)))


validator = Validator()
