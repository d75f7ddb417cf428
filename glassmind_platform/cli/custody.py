"""`verify`, `bundle`, `rebuild`, `upkeep`, `keys` and `erase`: proof and custody."""

from pathlib import Path
from typing import Annotated

import typer

from glassmind_platform.cli.options import Agent, Home, Json, open_workspace
from glassmind_platform.cli.output import print_json, say
from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.report.files import replace_file
from glassmind_platform.text import plural, printable

keys = typer.Typer(help="List, print, rotate, accept and revoke signing keys.", rich_markup_mode=None)

KeyId = Annotated[str, typer.Argument(help="A key's id, or its first 8 characters or more.")]
Reason = Annotated[str | None, typer.Option(help="Why. It stays in the audit log for ever.")]

_LONGEST_HEAD = 65_536


def register(app: typer.Typer) -> None:
    for command in (verify, bundle, rebuild, upkeep, erase):
        app.command()(command)
    app.add_typer(keys, name="keys")


def verify(
    bundle: Annotated[Path | None, typer.Option(help="Verify this bundle, with no lake.")] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(help="A public key to trust, or its file. Repeatable. Default: the workspace's own."),
    ] = None,
    head: Annotated[
        Path | None, typer.Option(help="A head saved earlier, which the log must extend.")
    ] = None,
    save_head: Annotated[Path | None, typer.Option(help="Save the signed head here, if all holds.")] = None,
    home: Home = None,
    as_json: Json = False,
) -> int:
    """Compute every proof again, for the lake or for a bundle. Reads only.

    Exit codes: 0 all holds, 7 a proof fails, 4 nothing is wrong but a run was cut short.
    """
    from glassmind_platform.cli.show_custody import show_verification
    from glassmind_platform.verify.verification import verify_lake
    from glassmind_platform.workspace.keys import public_key_id

    pinned = [public_key_id(each) for each in key or ()]
    if bundle:
        if head or save_head:
            raise UsageError("A bundle is verified by itself.\nGive --bundle without --head or --save-head.")
        return _verify_bundle(bundle, pinned, as_json)
    # A checkout may have changed a saved head's line ends.
    saved = _read(head, _LONGEST_HEAD).decode(errors="replace").replace("\r\n", "\n") if head else None
    report = verify_lake(open_workspace(home), pinned, saved)
    if save_head and report.signed_head:
        _write(save_head, report.signed_head.encode())
    show_verification(report, as_json=as_json)
    return report.exit_code


def bundle(
    claim: Annotated[str, typer.Argument(help="The claim's id.")],
    out: Annotated[Path, typer.Option(help="The JSON file to write.")],
    agent: Agent = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Export a claim with its evidence and proofs, for someone who has no access to the lake."""
    from glassmind_platform.cli.show_custody import show_export
    from glassmind_platform.custody.bundling import export_bundle, receipts_disclosed
    from glassmind_platform.verify.bundle_proof import verify_bundle

    workspace = open_workspace(home)
    text = export_bundle(workspace, claim, agent)
    proven = verify_bundle(text, workspace.state.key_ids)
    _write(out, text)
    show_export(proven, out, len(text), receipts_disclosed(text), as_json=as_json)


def rebuild(home: Home = None, as_json: Json = False) -> None:
    """Derive every view again from the receipts and the audit log. Never judges, signs or alerts."""
    from glassmind_platform.custody import rebuilding

    rows = rebuilding.rebuild(open_workspace(home))
    if as_json:
        print_json({"rows": rows})
    else:
        say(f"Derived {plural(len(rows), 'view')} again, with {plural(sum(rows.values()), 'row')}.")


def upkeep(
    now: Annotated[
        bool,
        typer.Option("--now", help="Also delete what was replaced just now. Whoever is reading may fail."),
    ] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Merge small files, and delete replaced ones, old suite output and old runs. No row changes."""
    from glassmind_platform.custody.rebuilding import require_lake
    from glassmind_platform.custody.run_history import trim_run_history
    from glassmind_platform.custody.upkeep import keep_up
    from glassmind_platform.orchestration.instance import open_instance

    workspace = open_workspace(home)
    require_lake(workspace)
    with workspace.writing(), open_instance(workspace) as instance:
        done, runs = keep_up(workspace, at_once=now), trim_run_history(instance, workspace)
    if as_json:
        print_json(vars(done) | {"runs_deleted": runs})
        return
    say(
        f"Merged {plural(done.files_merged, 'file')}. "
        f"Deleted {plural(done.files_deleted, 'file')} of the lake, "
        f"{plural(done.suite_outputs_deleted, 'suite output')} and {plural(runs, 'run')} of Dagster's."
    )
    if not now:
        minutes = workspace.config.schedule.keep_removed_files / 60
        say(f"What was replaced in the last {minutes:,.0f} minutes stays, for readers. --now deletes it too.")


def erase(
    receipt_ids: Annotated[list[str], typer.Argument(metavar="RECEIPT_ID...", help="Whole receipt ids.")],
    reason: Reason = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Blank receipts' content in every table and old file, for good. Their ids and links stay."""
    from glassmind_platform.cli.show_custody import show_erased
    from glassmind_platform.custody.erasing import erase_receipts

    erased = erase_receipts(open_workspace(home), receipt_ids, reason and printable(reason))
    if as_json:
        print_json({"erased": erased})
    else:
        show_erased(erased)


@keys.command("list")
def list_keys(home: Home = None, as_json: Json = False) -> None:
    """List the keys that have signed this lake."""
    from glassmind_platform.cli.show_custody import show_keys
    from glassmind_platform.verify.keys import describe_keys, own_key_ids

    workspace = open_workspace(home)
    known, own = describe_keys(workspace.state), next(iter(own_key_ids(workspace)), None)
    if as_json:
        print_json({"keys": known, "workspace_key": own})
    else:
        show_keys(known, own)


@keys.command()
def public(
    pem: Annotated[bool, typer.Option("--pem", help="As PEM, for other tools.")] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Print this workspace's public key, for an auditor's --key."""
    from glassmind_platform.custody.rotation import own_public_key
    from glassmind_platform.proof.note import verifier_key
    from glassmind_platform.workspace.keys import public_pem

    workspace = open_workspace(home)
    key_id = own_public_key(workspace)
    if as_json:
        origin = workspace.state.origin
        print_json(
            {
                "key_id": key_id,
                "pem": public_pem(key_id),
                "verifier_key": origin and verifier_key(origin, key_id),
            }
        )
    else:
        print(public_pem(key_id).rstrip() if pem else key_id)


@keys.command()
def rotate(
    to: Annotated[Path | None, typer.Option(help="The new private key. Default: one is made.")] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Hand the lake to a new key, which the old one endorses. Old signatures stay valid."""
    from glassmind_platform.custody.rotation import rotate_key
    from glassmind_platform.workspace.keys import KEY_VARIABLE, read_key, supplied_key_text

    if to and not to.exists():
        raise UsageError(f"{to}: there is no such file.\nName the new private key's file.")
    old, new = rotate_key(open_workspace(home), read_key(to) if to else None)
    if as_json:
        print_json({"key_id": new, "endorsed_by": old})
        return
    say(f"Key {new} signs from now on, endorsed by {old[:12]}.")
    if supplied_key_text():
        say(f"Put the new key into {KEY_VARIABLE} before the next run.")


@keys.command()
def revoke(key_id: KeyId, reason: Reason = None, home: Home = None, as_json: Json = False) -> None:
    """Bar an earlier key from ever signing this lake again."""
    from glassmind_platform.custody.rotation import revoke_key

    _tell("revoked", *revoke_key(open_workspace(home), key_id, reason and printable(reason)), as_json)


@keys.command()
def accept(key_id: KeyId, home: Home = None, as_json: Json = False) -> None:
    """Vouch for an earlier key of yours that was lost before it could endorse the next."""
    from glassmind_platform.custody.rotation import accept_key

    _tell("accepted", *accept_key(open_workspace(home), key_id), as_json)


def _tell(decision: str, key_id: str, is_new: bool, as_json: bool) -> None:
    if as_json:
        print_json({"key_id": key_id, decision: True, "is_new": is_new})
    else:
        say(f"Key {key_id[:12]} {'is' if is_new else 'was already'} {decision}.")


def _verify_bundle(path: Path, pinned: list[str], as_json: bool) -> int:
    from glassmind_platform.cli.show_custody import show_bundle, show_failure
    from glassmind_platform.verify.bundle_format import MAX_BUNDLE_BYTES
    from glassmind_platform.verify.bundle_proof import verify_bundle
    from glassmind_platform.verify.failures import ProofError

    if not pinned:
        raise UsageError(
            "A bundle proves nothing without its signer's public key.\n"
            "Give --key, with a key that you got by another way than the bundle."
        )
    try:
        proven = verify_bundle(_read(path, MAX_BUNDLE_BYTES + 1), pinned)
    except ProofError as error:
        show_failure(error.failure)
        if as_json:
            print_json({"exit_code": error.exit_code, "verified": False, "failure": error.failure})
        return error.exit_code
    show_bundle(proven, as_json=as_json)
    return 0


def _read(path: Path, most_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most_bytes)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}.\nCheck the path.") from None


def _write(path: Path, content: bytes) -> None:
    try:
        replace_file(path, content)
    except OSError as error:
        raise GlassmindError(f"{path}: {error.strerror}.\nChoose a place that you can write to.") from None
