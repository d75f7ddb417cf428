"""What producers say: the receipt format, its predicates and its signatures."""
