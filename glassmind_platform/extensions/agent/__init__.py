"""The reference agent. Only `world` and `morphology` need MiniGrid, so neither is imported here."""

from glassmind_platform.extensions.agent.baseline import MemoryAgent
from glassmind_platform.extensions.agent.proposal import Abstention, Agent, Proposal, Review
from glassmind_platform.extensions.agent.reference import ReferenceAgent

__all__ = ["Abstention", "Agent", "MemoryAgent", "Proposal", "ReferenceAgent", "Review"]
