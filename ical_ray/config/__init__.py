"""The typed job: its keys, their defaults, and how files and overrides set them. No torch."""
