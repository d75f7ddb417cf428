"""A plain table of scores, from any harness or spreadsheet, read as sessions."""
