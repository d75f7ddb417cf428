"""A verdict as Markdown, short enough for a pull request's comment."""

from collections.abc import Iterable, Sequence
from typing import Final

from glassmind_platform.builds import wording
from glassmind_platform.builds.checking import Verdict
from glassmind_platform.builds.comparing import Comparison
from glassmind_platform.text import markdown_table, markdown_text, plural

_MOST_LINES: Final = 20
_MOST_DETAILED: Final = 5
_LONGEST_LINE: Final = 400


def verdict_markdown(verdict: Verdict, headline: str) -> str:
    comparisons = verdict.worst_first()
    rows = [wording.row(each) for each in comparisons[:_MOST_LINES]]
    claims = [f"claim {each.id} holds: {each.reason}" for each in verdict.claims if each.state == "holds"]
    parts = [
        f"### Glass Mind: {headline}",
        _bullets([f"{each.message}." for each in verdict.findings]),
        markdown_table([each.capitalize() for each in wording.HEADERS], rows) if rows else "",
        _more(comparisons),
        *(part for each in comparisons[:_MOST_DETAILED] for part in _details(each, verdict.blames(each))),
        _bullets([f"{each}." for each in (*claims, *verdict.notes)]),
    ]
    return "\n\n".join(filter(None, parts)) + "\n\n"


def _details(comparison: Comparison, is_blamed: bool) -> Iterable[str]:
    if comparison.broke and (is_blamed or comparison.is_a_merit):
        what = markdown_text(
            f"{wording.title(comparison)}: {plural(len(comparison.broke), 'sample')} did worse"
        )
        yield f"**{what}**"
        if slices := wording.worst_slices(comparison):
            yield markdown_table([each.capitalize() for each in wording.SLICE_HEADERS], slices)
        samples = _bullets([wording.sample_line(each) for each in comparison.broke])
        yield f"<details{' open' * is_blamed}><summary>Samples</summary>\n\n{samples}\n\n</details>"


def _bullets(lines: Sequence[str]) -> str:
    shown = (
        markdown_text(line[:_LONGEST_LINE] + "…" * (len(line) > _LONGEST_LINE))
        for line in lines[:_MOST_LINES]
    )
    return "\n".join(f"- {line}" for line in (*shown, _more(lines)) if line)


def _more(items: Sequence[object]) -> str:
    more = len(items) - _MOST_LINES
    return f"And {more:,} more, which `--json` lists." if more > 0 else ""
