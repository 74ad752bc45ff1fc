"""Where work runs: in the command's own process, or on Ray."""
