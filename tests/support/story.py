"""A small lake with something in every table, and the means to tamper with one as another Delta writer."""

import copy
import hashlib
import os
import shutil
from datetime import UTC, datetime

import msgspec
import polars as pl
from deltalake import write_deltalake

from glassmind_platform.alerts.failures import failed_run
from glassmind_platform.alerts.telling import tell as raise_alerts
from glassmind_platform.audit import events as ev
from glassmind_platform.receipts.signing import SigningKey, sign_receipt
from glassmind_platform.verify.verification import verify_lake
from glassmind_platform.views.catalog import all_tables
from support.lake import Lab, claim_block
from support.receipts import Script, cell_is, id_of, write_lines

GATE = SigningKey.from_text("47" * 32)
STRANGER = SigningKey.from_text("53" * 32)
SECRET = "swordfish-8c1f"
VIEWS = [name for name, spec in all_tables().items() if not spec.holds_truth]
CONFIG = (
    "[governance]\nselfmodel_binding = true\npolicy = {allow_shell = false}",
    claim_block(rule="fixture", min_n=4, at_least=0.75),
    claim_block(id="foresight", metric="forecast_accuracy", min_n=4, at_least=0.7, window=8),
)


class StillLab(Lab):
    """Its clock moves only when told to, so that two replays can be compared event for event."""

    def workspace(self):
        workspace = super().workspace()
        workspace.clock = lambda: datetime(2025, 6, 1, tzinfo=UTC) + self.later
        return workspace


def session(name, successes, *, day=0, profile="v1", words="walk right"):
    """An episode for each value, whose one forecast is right where the episode succeeds."""
    script = Script(name, day=day).open(profile, tags={"note": words}, conditions={"note": words})
    head = {"lens": "task", "uncertainty": 0.1}
    head |= dict.fromkeys(("goal", "belief_about_task", "belief_about_self", "planned_next"), words)
    for number, success in enumerate(successes):
        episode = f"e{number}"
        script.add("decision", {"ranking": ["right", words], "option_id": "step"}, episode, 0)
        odds = [{"when": cell_is(1), "ppm": 900_000}]
        seen = {"cell": 0, "note": words, "far": 1e20}
        script.turn(episode, lands_on=success, observation=seen, predicted_outcomes_ppm=odds)
        said = [{"field": "observation.note", "value": words, "text": words}]
        root = id_of(script.receipts[-3])
        script.add("projection", {"causal_root": root, "channel": words, "statements": said}, episode, 0)
        script.add("reflection", {"r_t_stack": [head], "reply": words}, episode, 0)
        script.add("outcome", {"scores": {"success": success}, "tags": {"note": words}}, episode)
    return script.close()


def signed(receipt, key=GATE):
    return receipt | {"sig": msgspec.to_builtins(sign_receipt(id_of(receipt), key))}


def first_delivery(lab):
    lab.configure(*CONFIG)
    receipts = session("good", [1, 1, 1, 0]).receipts
    write_lines(lab.inbox / "good.jsonl", [signed(receipts[0]), *receipts[1:]])


def second_delivery(lab):
    """A fall and a recovery, in files whose natural order decides, with all that can come beside them."""
    lab.configure(*CONFIG, f'[trust]\ngate_keys = ["{GATE.key_id}"]')
    session("fell", [0, 0, 0, 1], day=None, profile="v2").write(lab.inbox, "step9.jsonl")
    session("back", [1, 1, 1, 1], day=None, profile="v3").write(lab.inbox, "step10.jsonl")
    write_lines(lab.inbox / "late.jsonl", [signed(session("good", [1, 1, 1, 0]).receipts[2])])
    (lab.inbox / "junk.jsonl").write_text('{"v": 1, "kind": "rumour"}\n')
    broken = Script("broken", agent="other").open()
    broken.turn()
    broken.receipts[1]["body"]["selected_candidate"] = "left"
    broken.close().write(lab.inbox)


def tell(lab):
    first_delivery(lab)
    lab.run()
    second_delivery(lab)
    lab.run(snapshot=True)
    raise_alerts(lab.workspace(), [failed_run("job", "an example")])
    return lab


def clone(lab, folder, *, linked=False):
    """`linked` is quicker, and safe where no file is changed in place."""
    twin = copy.copy(lab)
    twin.home, twin.inbox = folder, folder / "inbox"
    shutil.copytree(lab.home, folder, copy_function=os.link if linked else shutil.copy2)
    return twin


def verify(lab, *keys, head=None):
    return verify_lake(lab.workspace(), keys, head)


def overwrite(lab, name, rows):
    write_deltalake(lab.home / "lake" / name, rows.to_arrow(), mode="overwrite")


def altered(rows, column, index=0):
    """The same rows, with another value in one cell."""
    value, dtype = rows[column].to_list()[index], rows.schema[column]
    values = rows[column].to_list()
    if isinstance(dtype, pl.List):
        values[index] = [] if value else [None]
    elif dtype == pl.String:
        values[index] = "0" * 64 if value is None else value[:-1] + ("1" if value.endswith("0") else "0")
    elif dtype == pl.Boolean:
        values[index] = not value
    else:
        values[index] = datetime(2001, 1, 1, tzinfo=UTC) if dtype.is_temporal() else (value or 0) + 1
    return rows.with_columns(pl.Series(column, values, dtype))


def contents(lab, names=VIEWS):
    return {name: lab.table(name).sort(pl.all()).to_dicts() for name in names}


def event_fields():
    """Every struct that the audit log can hold, by its tag or else its name, with each field's default."""
    found, waiting = {}, [msgspec.inspect.type_info(ev.Entry)]
    while waiting:
        kind = waiting.pop()
        if isinstance(kind, msgspec.inspect.StructType):
            fields = msgspec.structs.fields(kind.cls)
            found[kind.tag or kind.cls.__name__] = {each.encode_name: each.default for each in fields}
            waiting += [each.type for each in kind.fields]
        waiting += getattr(kind, "types", ())
        waiting += [getattr(kind, part) for part in ("item_type", "value_type") if hasattr(kind, part)]
    return found


def fingerprint(folder):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*") if path.is_file()}


def files_holding(folder, text):
    """Parquet files are decompressed first."""

    def content(path):
        is_parquet = path.read_bytes()[:4] == b"PAR1"
        return path.read_bytes() + (str(pl.read_parquet(path).rows()).encode() if is_parquet else b"")

    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in content(path)]
