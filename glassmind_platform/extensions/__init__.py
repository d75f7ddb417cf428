"""Research that the core does not need. Delete this folder, and everything else still works."""
