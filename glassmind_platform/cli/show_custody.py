"""Proofs, bundles, keys and erasures, told to a person."""

from datetime import UTC, datetime
from pathlib import Path

from glassmind_platform.cli.output import day_and_time, note, print_json, say, styled_state, table
from glassmind_platform.custody.erasing import Erased
from glassmind_platform.receipts.canonical import canonical_json
from glassmind_platform.text import figure, plural
from glassmind_platform.verify.bundle_proof import ProvenClaim
from glassmind_platform.verify.failures import Failure
from glassmind_platform.verify.keys import KeyStatus
from glassmind_platform.verify.verification import Verification

_MOST_LISTED = 10


def show_failure(failure: Failure) -> None:
    say(("Not verified. ", "bold red"), f"{failure.place}: {failure.cause}.", to_stderr=True)
    note(failure.remedy)


def show_verification(report: Verification, *, as_json: bool) -> None:
    if report.failure:
        show_failure(report.failure)
    elif report.behind:
        say(("Behind. ", "yellow"), "No proof fails, but the tables have not caught up:", to_stderr=True)
        note("\n".join(f"  {line}" for line in report.behind))
        note("`glassmind run` completes the lake, as it must after an upgrade or a run that was cut short.")
        note("If neither happened, find out who rolled it back.")
    if as_json:
        print_json(report)
        return
    if report.verified:
        counts = (
            (report.receipts, "receipt"),
            (report.events, "audit event"),
            (report.checkpoints, "checkpoint"),
            (report.claims, "signed claim"),
            (report.views, "view"),
        )
        say(("Verified: ", "green"), ", ".join(plural(*each) for each in counts) + ".")
        say(f"Signed by key {next(key.key_id for key in report.keys if key.state == 'signing')}.")
    if report.failure:
        return
    if report.grown_from is not None:
        say(f"The log has only grown since the saved head, from {report.grown_from:,} events.")
    _list([f"Receipt {each} is erased." for each in report.erased])
    _list(report.notes)


def show_export(proven: ProvenClaim, path: Path, size: int, disclosed: int, *, as_json: bool) -> None:
    if as_json:
        print_json({"bundle": path, "bytes": size, "receipts_disclosed": disclosed, **vars(proven)})
        return
    say(f"Wrote {path}: {proven.agent}/{proven.claim_id}, which is ", styled_state(proven.state), ".")
    say(f"It discloses {plural(disclosed, 'receipt')} in full. To check it:")
    say(f"  glassmind verify --bundle {path} --key {proven.signed_by}")


def show_bundle(proven: ProvenClaim, *, as_json: bool) -> None:
    if as_json:
        print_json({"exit_code": 0, "verified": True, "failure": None, **vars(proven)})
        return
    statement = proven.statement
    known = f" when last known, at {day_and_time(proven.state_known_at)} UTC"
    say(
        f"The bundle is genuine. {proven.agent}/{proven.claim_id} was ",
        styled_state(proven.state),
        known,
        f": {proven.reason}." if proven.reason else ".",
    )
    say(f"Claim: {statement.claim_text}")
    assured = f", at assurance {statement.min_assurance} or better" if statement.min_assurance else ""
    tagged = f", where {canonical_json(statement.where).decode()}" if statement.where else ""
    say(f"It asserts {statement.describe_threshold()} on {statement.suite}{tagged}{assured}.")
    measured = f"{figure(statement.measured_value)} (n = {statement.n:,})"
    receipts = plural(proven.receipts, "receipt")
    say(f"At its adoption, the {receipts} that it binds gave {measured}. Later evidence is not in a bundle.")
    if proven.state == "live" and proven.expires_at and proven.expires_at <= datetime.now(UTC):
        say(f"Its horizon passed at {day_and_time(proven.expires_at)} UTC. Ask for a newer bundle.")
    if proven.erased:
        say(f"Erased: {plural(len(proven.erased), 'receipt')}, for which logged numbers stand in.")
    _list([f"Key {each[:12]} is revoked." for each in proven.revoked_keys])


def show_keys(known: list[KeyStatus], own: str | None) -> None:
    if not known:
        say("Nothing has been signed yet.")
        return
    table(
        ["key", "state", "since", "notes"],
        ([key.key_id, key.state, day_and_time(key.added_at), _remarks(key, own)] for key in known),
    )
    if own and own not in (key.key_id for key in known):
        say(f"This workspace's key, {own}, has not signed the lake.")


def show_erased(erased: list[Erased]) -> None:
    _list(
        [
            f"Receipt {each.receipt_sha256[:12]} ({each.kind} of {each.agent}/{each.session}) "
            f"{'is' if each.is_new else 'was already'} erased."
            for each in erased
        ]
    )
    for file in dict.fromkeys(each.file for each in erased if each.file_exists):
        say(("warning: ", "yellow"), f"the input file {file} may still hold the content. Delete or edit it.")
    say("Other copies of the input, backups, and earlier bundles, reports and alerts are yours to find.")


def _remarks(key: KeyStatus, own: str | None) -> str:
    remarks = (
        key.key_id == own and "this workspace's",
        key.endorsed_by and f"endorsed by {key.endorsed_by[:12]}",
        key.unendorsed and "took over unendorsed",
        key.accepted_by and f"accepted by {key.accepted_by[:12]}",
        key.revoked_because,
    )
    return "; ".join(each for each in remarks if isinstance(each, str))


def _list(lines: list[str]) -> None:
    for line in lines[:_MOST_LISTED]:
        say(line)
    if len(lines) > _MOST_LISTED:
        say(f"And {len(lines) - _MOST_LISTED:,} more, which --json lists.")
