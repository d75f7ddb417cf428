"""Telling people: one set of pages, which the service serves and `report` exports, and summaries."""
