"""Learning from certified transitions. Dreams propose; only a real afterstate confirms.

Everything here is pure: no files, no clock, and no knowledge of any one environment.
"""
