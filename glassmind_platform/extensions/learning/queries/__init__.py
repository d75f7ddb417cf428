"""Reading and keeping what the learning plane derives."""
