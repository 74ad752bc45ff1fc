"""A pipeline for each kind of model, from raw input to prediction, and the cache of their preprocessing."""
