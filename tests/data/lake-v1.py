"""Make `lake-v1/`, the workspace that every later release must open.

Run from the repository's root: PYTHONPATH=tests python tests/data/lake-v1.py

Run it only while format version 1 is unreleased. After that, a change that breaks the fixture needs a
new format version and a fixture of its own. The signing key is made up for it, and guards nothing.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

from custody.story import StillLab, event_fields, session, tell, verify

from glassmind_platform.custody.bundling import export_bundle
from glassmind_platform.custody.erasing import erase_receipts
from glassmind_platform.custody.patches import decide_patch
from glassmind_platform.custody.rotation import revoke_key, rotate_key
from glassmind_platform.views.catalog import TABLES
from support.receipts import id_of

FIXTURE = Path(__file__).with_suffix("")

os.environ.pop("GLASSMIND_SIGNING_KEY", None)
with tempfile.TemporaryDirectory() as folder:
    lab = tell(StillLab(folder))
    first_key, _ = rotate_key(lab.workspace())
    revoke_key(lab.workspace(), first_key, "an example")
    decide_patch(lab.workspace(), lab.home / "glassmind.toml", None, accepted=False)
    lab.run(snapshot=True)
    erase_receipts(lab.workspace(), [id_of(session("good", [1, 1, 1, 0]).receipts[-2])], "an example")
    proof = verify(lab)
    assert proof.verified, proof

    shutil.rmtree(FIXTURE, ignore_errors=True)
    shutil.copytree(lab.home / "lake", FIXTURE / "lake", ignore=shutil.ignore_patterns(".lock"))
    shutil.copy(lab.home / "glassmind.toml", FIXTURE)
    (FIXTURE / "test-key.txt").write_text(lab.workspace().key.to_pem())
    (FIXTURE / "head.txt").write_text(proof.signed_head)
    (FIXTURE / "bundle.json").write_bytes(export_bundle(lab.workspace(), "foresight"))
    (FIXTURE / ".gitattributes").write_text("* -text\n")
    expected = {
        "tables": list(TABLES),
        "receipts": proof.receipts,
        "events": proof.events,
        "selfmodel_root": lab.agent().selfmodel_root,
        "governance_policy_hash": lab.agent().governance_policy_hash,
        "claims": {claim.id: claim.state for claim in lab.agent().claims},
        "event_fields": {name: sorted(fields) for name, fields in sorted(event_fields().items())},
    }
    (FIXTURE / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")
