"""Pure rules that read receipts and say what happened. They add no fact and authorise nothing.

Each rule takes Polars frames that hold whole sessions, and gives the same rows in whatever order
and in whatever groups the sessions come.
"""

VERDICT_RULES_VERSION = "verdict-rules-v1"
"""Part of every checkpoint. Changing it marks all claims stale, and derives the views again."""
