"""The one plan of stages, and what a run of it comes to."""
