"""Packets in other tools' formats. States stay behind: exports hold ids, actions and verdicts."""
