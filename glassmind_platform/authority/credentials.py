"""The gate's folder, key and tokens. Each is made on first need, for its owner's eyes only."""

import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from glassmind_platform.errors import UsageError
from glassmind_platform.receipts.signing import SignatureError, SigningKey
from glassmind_platform.recorder.gate_wire import Role, state_folder, token_file

_TOKEN_LENGTHS = range(32, 129)


def make_state_folder(home: Path) -> Path:
    folder = state_folder(home)
    folder.parent.mkdir(exist_ok=True)
    if not (ignore := folder.parent / ".gitignore").exists():
        ignore.write_text("*\n")
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def load_key(home: Path) -> SigningKey:
    path = state_folder(home) / "key.pem"
    try:
        return SigningKey.from_text(_secret(path, lambda: SigningKey.generate().to_pem()))
    except SignatureError as error:
        raise UsageError(f"{path}: {error}.\nRestore it, or remove it and trust the new key.") from None


def load_tokens(home: Path) -> dict[Role, str]:
    tokens: dict[Role, str] = {}
    for role in get_args(Role):
        path = token_file(home, role)
        token = _secret(path, lambda: secrets.token_hex(32) + "\n")
        if len(token) not in _TOKEN_LENGTHS or not token.isascii() or token in tokens.values():
            raise UsageError(
                f"{path}: a token must be 32 to 128 ASCII characters, and unlike the other.\n"
                "Remove the file, and the gate makes a new one."
            )
        tokens[role] = token
    return tokens


def write_private(path: Path, text: str) -> None:
    """Never half written, and never readable by others."""
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(os.fsencode(text))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _secret(path: Path, make: Callable[[], str]) -> str:
    if not path.exists():
        write_private(path, make())
    if path.stat().st_mode & 0o077:
        raise UsageError(f"{path} is open to other users.\nRun: chmod 600 {path}")
    return path.read_text(errors="replace").strip()
