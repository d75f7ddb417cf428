"""The separate checker: it trusts a public key, and derives everything else again."""
