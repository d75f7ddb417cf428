"""What an agent imports in order to write receipts. It needs none of the lake."""
