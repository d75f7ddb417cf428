"""What a claim says, how it is measured and how it is signed."""
