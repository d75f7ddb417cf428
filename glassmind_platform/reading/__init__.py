"""What importers are built from: files, JSON, loose values, and the records that describe a run."""
