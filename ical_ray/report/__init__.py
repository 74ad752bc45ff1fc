"""A run, a comparison or a search as one HTML page that needs nothing else."""
