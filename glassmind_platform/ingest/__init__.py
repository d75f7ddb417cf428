"""From files to the `receipts` table: find them, read what is new, parse it in batches, admit it once."""
