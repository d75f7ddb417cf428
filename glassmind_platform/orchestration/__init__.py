"""The Dagster code location: `workspace.yaml` loads `definitions.location`."""
