"""Custody of a lake: bundles, keys, patches, erasing, rebuilding and upkeep."""
