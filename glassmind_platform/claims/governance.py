"""The governance hash, which users put in their cache keys."""

from typing import Any

from glassmind_platform.receipts.canonical import digest


def unbound_policy_hash(policy: Any) -> str:
    return digest({"policy": policy})


def governance_hash(policy: Any, *, binding: bool, root: str | None, falsified: bool) -> str:
    """A new checkpoint or a falsification moves the hash. Staleness, a soft signal, does not."""
    if not binding:
        return unbound_policy_hash(policy)
    bound = "none" if root is None else f"falsified:{root}" if falsified else root
    return digest({"policy": policy, "selfmodel_root": bound})
