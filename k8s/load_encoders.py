"""Loads the default encoders, and any `hf:` or `timm:` ones named as arguments. Online, that fills the hub's cache."""

import sys

import timm

from ical_ray.models.encoders import fetch
from ical_ray.pipelines.images.spec import DEFAULT_MODEL as DEFAULT_IMAGE_MODEL
from ical_ray.pipelines.text_encoder.spec import DEFAULT_MODEL as DEFAULT_TEXT_MODEL

for encoder in DEFAULT_TEXT_MODEL, DEFAULT_IMAGE_MODEL, *sys.argv[1:]:
    match encoder.split(":", 1):
        case "hf", name:
            fetch(name)
        case "timm", name:
            timm.create_model(name, pretrained=True)
        case _:
            sys.exit(f"Expected hf:NAME or timm:NAME, not {encoder!r}.")
    print("Loaded", encoder)
