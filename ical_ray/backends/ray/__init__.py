"""Connecting to Ray, preparing data with Ray Data, and training with Ray Train. The only Ray imports."""
