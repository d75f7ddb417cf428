"""The reference agent. Only `world` and `morphology` need MiniGrid."""
