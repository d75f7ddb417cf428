"""What the commands and the report ask of the reflective plane. These functions only read the lake."""
