"""Questions to the lake. Nothing here writes."""
