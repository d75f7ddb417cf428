"""Pure rules that judge claims and land checkpoints.

The audit log is the only memory. A rule is a generator that yields the next events, and whoever
drives it applies each event to the state before asking for the next one.
"""
