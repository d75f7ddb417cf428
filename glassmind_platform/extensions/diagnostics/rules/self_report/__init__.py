"""A turn in words, made from its packet alone, and the agent's own words checked against that packet."""
