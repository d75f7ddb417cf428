"""The build gate: one build's results held against an accepted baseline, sample by sample.

These are rules, with no files and no clock. docs/explanation/builds.md gives their reasons.
"""
