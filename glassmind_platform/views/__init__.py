"""The tables that are derived from `receipts` and `audit_events`, and can always be derived again."""
