"""What a call shows in a Jupyter kernel: its notices, its progress, and its result as the terminal's summary."""
