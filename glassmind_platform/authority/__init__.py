"""The gate: one sealed forecast, one admission, one action.

`serve` makes this process a gate, and `start_gate` runs one in a process of its own.
"""

from glassmind_platform.authority.service import GateInfo, GateProcess, serve, start_gate

__all__ = ["GateInfo", "GateProcess", "serve", "start_gate"]
