"""What the heads of a reflection agree on, and whether each keeps its discipline. Never evidence."""
