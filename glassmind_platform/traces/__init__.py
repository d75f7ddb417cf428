"""Traces and scores as evidence: what a span says, what a trace amounts to, and where both wait."""
