"""The reference agent. Only `world` needs MiniGrid."""
