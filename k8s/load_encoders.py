"""Loads the image's encoders, and any `hf:` or `timm:` ones named as arguments. Online, that fills the hub's cache."""

import sys

import timm

from ical_ray.pipelines.images.spec import DEFAULT_MODEL as DEFAULT_IMAGE_MODEL
from ical_ray.pipelines.text_encoder.download import fetch
from ical_ray.pipelines.text_encoder.spec import DEFAULT_MODEL as DEFAULT_TEXT_MODEL
from ical_ray.pipelines.text_encoder.spec import MULTILINGUAL_MODEL

DEFAULTS = (DEFAULT_TEXT_MODEL, MULTILINGUAL_MODEL, DEFAULT_IMAGE_MODEL)
# Listed here, and not read from jobs/, so that a change to a job downloads nothing again. A test compares the two.
OF_SHIPPED_JOBS = ("timm:resnet18.a1_in1k",)

for encoder in dict.fromkeys([*DEFAULTS, *OF_SHIPPED_JOBS, *sys.argv[1:]]):
    match encoder.split(":", 1):
        case "hf", name:
            fetch(name)
        case "timm", name:
            timm.create_model(name, pretrained=True)
        case _:
            sys.exit(f"Expected hf:NAME or timm:NAME, not {encoder!r}.")
    print("Loaded", encoder)
