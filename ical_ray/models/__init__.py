"""Backbones (input → features) and the classifier's head. They need torch and torchvision alone."""
