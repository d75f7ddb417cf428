"""Merkle trees, signed heads and signed envelopes. Nothing here knows about receipts."""
