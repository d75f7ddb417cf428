"""Pure rules: no files, no clock and no lake."""
