"""A run's model as a folder that runs without torch or this package: the graph, its code, and the check of both."""
