"""This extension's parts of the report."""
