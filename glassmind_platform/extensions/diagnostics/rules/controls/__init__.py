"""Six experiments that keep an agent from claiming more than it has shown, and the ladder built on them."""
