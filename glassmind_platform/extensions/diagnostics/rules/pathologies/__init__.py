"""Seven ways in which an agent's loop goes wrong, each with the turns that show it."""
