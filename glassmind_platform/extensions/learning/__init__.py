"""What an agent may learn from certified transitions, and where it is capable."""
