"""Proof and custody: checking a lake or a bundle, deriving views again, changing keys, and erasing."""
