"""The key that signs claims and tree heads, and the forms in which a public key is given."""

import contextlib
import os
import re
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.receipts.signing import SignatureError, SigningKey, decode_base64

KEY_VARIABLE: Final = "GLASSMIND_SIGNING_KEY"
KEY_FILE: Final = "signing.pem"
OUTGOING_KEY_FILE: Final = "outgoing.pem"
"""Exists only during a rotation, until the old key's endorsement of the new one is in the log."""

_LONGEST_KEY_FILE: Final = 4096
_SIGNED_NOTE_KEY: Final = re.compile(r"[^\s+]+\+[0-9a-f]{8}\+(A[A-Za-z0-9+/]{43})")


def signing_key(path: Path) -> SigningKey:
    """The key in the environment, else the one at `path`, which is made on first need."""
    if (key := existing_key(path)) is not None:
        return key
    with _key_errors(path):
        save_new_key(path, SigningKey.generate())
    return read_key(path)


def existing_key(path: Path) -> SigningKey | None:
    if supplied := supplied_key_text():
        with _key_errors(KEY_VARIABLE):
            return SigningKey.from_text(supplied)
    return read_key(path) if path.exists() else None


def supplied_key_text() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


def read_key(path: Path) -> SigningKey:
    with _key_errors(path), path.open(errors="replace") as file:
        return SigningKey.from_text(file.read(_LONGEST_KEY_FILE))


def save_new_key(path: Path, key: SigningKey, *, replacing: bool = False) -> None:
    """Readable by its owner alone from the first byte, and never half written. An existing key stays."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(key.to_pem())
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replacing else os.link)(draft, path)
    except FileExistsError:
        pass
    finally:
        draft.unlink(missing_ok=True)
    # A head that outlasts a power cut is of little use if its key does not.
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def public_key_id(given: str) -> str:
    """From 64 hex digits, a signed-note verifier key or PEM, or from a file that holds one of them."""
    key_id = _parse_public_key(given)
    if key_id is None:
        with contextlib.suppress(OSError, ValueError), Path(given).open(errors="replace") as file:
            key_id = _parse_public_key(file.read(_LONGEST_KEY_FILE))
    if key_id is None:
        # It is not quoted, since it may be a private key given by mistake.
        raise UsageError(
            "--key is neither an Ed25519 public key nor a file that holds one.\n"
            "`glassmind keys public` prints it, in the workspace that signs."
        )
    return key_id


def public_pem(key_id: str) -> str:
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(key_id))
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def _parse_public_key(text: str) -> str | None:
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    text = text.strip()
    if re.fullmatch("[0-9a-fA-F]{64}", text):
        return text.lower()
    if match := _SIGNED_NOTE_KEY.fullmatch(text):
        return decode_base64(match[1])[1:].hex()
    try:
        key = load_pem_public_key(text.encode())
    except (ValueError, UnsupportedAlgorithm):
        return None
    return key.public_bytes_raw().hex() if isinstance(key, Ed25519PublicKey) else None


@contextlib.contextmanager
def _key_errors(place: Path | str) -> Iterator[None]:
    try:
        yield
    except SignatureError as error:
        raise UsageError(f"{place}: {error}.\n`openssl genpkey -algorithm ed25519` makes one.") from None
    except OSError as error:
        raise GlassmindError(f"{place}: {error.strerror}.\nMend that, or set {KEY_VARIABLE}.") from None
