"""The JSON Schema of a receipt, made from the same structs that ingest validates with."""

import json
from typing import Any, get_args

import msgspec

from glassmind_platform.receipts.receipt import REQUIRED_VALUES, AnyReceipt, Signature

_BEYOND_A_SCHEMA = (
    "Ingest also refuses what a schema cannot express: duplicate keys, integers beyond 2^53 - 1, lone "
    "surrogates, a digest that is not its value's, probabilities that sum to over a million, and lines "
    "past its limits."
)


def receipt_schema() -> dict[str, Any]:
    kinds = [_without_defaults(kind) for kind in get_args(AnyReceipt)]
    (signature, *receipts), definitions = msgspec.json.schema_components([Signature | None, *kinds])
    for kind, names in REQUIRED_VALUES.items():
        definitions[f"{kind.capitalize()}Body"]["allOf"] = [_value_or_digest(name) for name in names]
    definitions["DreamBody"]["properties"]["causal_evidence"] = {"const": False}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Glass Mind receipt, version 1",
        "description": _BEYOND_A_SCHEMA,
        "type": "object",
        "anyOf": receipts,
        "properties": {
            "sig": signature,
            "at": {"pattern": r"^\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:?\d\d)$"},
        },
        "if": {"properties": {"seq": {"const": 0}}},
        "then": {"properties": {"prev": {"type": "null"}}},
        "else": {"properties": {"prev": {"type": "string"}}},
        "$defs": definitions,
    }


def _value_or_digest(name: str) -> dict[str, Any]:
    digest = {"required": [f"{name}_sha256"], "properties": {f"{name}_sha256": {"type": "string"}}}
    return {"anyOf": [{"required": [name]}, digest]}


def _without_defaults(struct: Any) -> Any:
    """The same struct with its optional fields unset, since JSON has no way to show an absent `Raw`."""
    if not (isinstance(struct, type) and issubclass(struct, msgspec.Struct)):
        return struct
    fields = [
        (field.name, _without_defaults(field.type), msgspec.NODEFAULT if field.required else msgspec.UNSET)
        for field in msgspec.structs.fields(struct)
    ]
    config = struct.__struct_config__
    return msgspec.defstruct(
        struct.__name__, fields, kw_only=True, tag=config.tag, tag_field=config.tag_field
    )


if __name__ == "__main__":
    print(json.dumps(receipt_schema(), indent=1))
