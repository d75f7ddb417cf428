"""What troubles are made of: their subjects and scopes, a claim in words, and the commands to paste."""

import shlex
from collections.abc import Iterator
from typing import Any, Final

from glassmind_platform.claims.claim import Claim
from glassmind_platform.claims.measuring import Measurement
from glassmind_platform.receipts.canonical import canonical_json
from glassmind_platform.text import count_of, figure, interval

LOG_SCOPE: Final = "log"
SILENCE_SCOPE: Final = "silence"


def describe_claim(claim: Claim, measured: Measurement | None) -> Iterator[str]:
    threshold = f"{claim.describe_threshold()} on {claim.suite}"
    # A claim that was given no text has these same words for one.
    if claim.claim_text.replace(f"{claim.metric} is ", f"{claim.metric} ", 1) != threshold:
        yield f"Claim: {claim.claim_text}"
    yield f"Threshold: {threshold}, with a tolerance of {claim.tolerance:g}"
    if measured is not None:
        span = interval(measured.low, measured.high)
        count = f"n = {count_of(measured.n, measured.n_missing)}"
        yield f"Value: {figure(measured.value)} ({count}{f', 95% interval {span}' if span else ''})"


def figures_of(claim: Claim, measured: Measurement | None) -> dict[str, Any]:
    named = {"agent": claim.agent, "claim_id": claim.claim_id, "threshold": claim.threshold}
    return named | ({"value": measured.value, "n": measured.n} if measured else {})


def why_command(claim: Claim) -> str:
    return shlex.join(["glassmind", "why", claim.claim_id, "--agent", claim.agent])


def list_command(agent: str) -> str:
    return shlex.join(["glassmind", "selfmodel", "list", "--agent", agent])


def query_command(table: str, **equal_to: str) -> str:
    """A command that is safe to paste, whatever the names hold."""
    quoted = {column: value.replace("'", "''") for column, value in equal_to.items()}
    conditions = " AND ".join(f"{column} = '{value}'" for column, value in quoted.items())
    sql = f"SELECT * FROM {table} WHERE {conditions}"
    reads_well_in_double_quotes = not set(sql) & set('"$`\\!')
    return (
        f'glassmind query "{sql}"' if reads_well_in_double_quotes else f"glassmind query {shlex.quote(sql)}"
    )


def subject_of(*parts: str | int) -> str:
    return canonical_json(list(parts)).decode()
