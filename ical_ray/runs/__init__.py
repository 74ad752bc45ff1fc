"""The run folder: how it is stored, filled and opened again."""
