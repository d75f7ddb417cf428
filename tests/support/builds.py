"""Result files for the build gate, written into the current folder."""

import csv
from pathlib import Path

from support.cli import glassmind


def samples(count=300, failing=(), first=0, **columns):
    """Rows by id. Sample `n` is in category `c(n % 10)`."""
    return {
        f"q{n}": {"category": f"c{n % 10}", "correct": int(n not in failing), **columns}
        for n in range(first, first + count)
    }


def changed(rows, numbers, **cells):
    names = {f"q{n}" for n in numbers}
    return {name: row | cells if name in names else row for name, row in rows.items()}


def without(rows, numbers):
    names = {f"q{n}" for n in numbers}
    return {name: row for name, row in rows.items() if name not in names}


def table(rows, name="results.csv"):
    """From rows by id, or a list of ids with their rows where some repeat."""
    listed = [{"id": key, **row} for key, row in (rows.items() if isinstance(rows, dict) else rows)]
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in listed for key in row)))
        writer.writeheader()
        writer.writerows(listed)
    return path


def report(count=40, name="report.xml", **outcomes):
    """A JUnit report. Each keyword is an element, such as `failure`, with the tests that hold it."""
    cases = (
        f'<testcase classname="t" name="test_{n}">'
        + "".join(f"<{element}/>" for element, numbers in outcomes.items() if n in numbers)
        + "</testcase>"
        for n in range(count)
    )
    Path(name).write_text(f'<testsuite name="pytest">{"".join(cases)}</testsuite>')
    return Path(name)


def configure(*blocks):
    Path("glassmind.toml").write_text("\n".join(blocks))


def claim(at_least=0.8, more="", name="good", agent="default", suite="scores", metric="correct"):
    names = f'id = "{name}"\nagent = "{agent}"\nsuite = "{suite}"\nmetric = "{metric}"'
    return f"[[claim]]\n{names}\nat_least = {at_least}\n{more}\n"


def _command(name, given, options):
    paths = [
        each if isinstance(each, Path | str) else table(each, f"{name}-{n}.csv")
        for n, each in enumerate(given)
    ]
    flags = [
        part for key, value in options.items() if value for part in (f"--{key}", value) if part is not True
    ]
    return glassmind(name, *paths, *flags)


def accept(*given, reason="the baseline", code=0, **options):
    ran = _command("accept", given, {"reason": reason, **options})
    assert ran.code == code, ran.out + ran.err
    return ran


def check(*given, **options):
    return _command("check", given, {"json": True, **options})


def compare(first, second, **options):
    return _command("compare", (first, second), {"json": True, **options})


def verdict(ran):
    """The exit code, and the kinds of finding behind it."""
    return ran.code, sorted({each["kind"] for each in ran.json["findings"]})
