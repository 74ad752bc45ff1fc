"""Single-label image models: the built-in networks, and those of timm, torchvision and `py:`."""
