"""Bounds on what is read. Each lies well above real use, so that exceeding one points to a mistake."""

MAX_PIXELS = 150_000_000  # in one image
MAX_TEXT_BYTES = 1_000_000  # in one text, as UTF-8
MAX_CELL_CHARACTERS = 10_000_000  # in any cell of a CSV file
MAX_CLASSES = 10_000
MAX_JOB_BYTES = 1_000_000
MAX_JOB_DEPTH = 32
MAX_JOB_VALUES = 100_000  # with each YAML alias counted as all that it stands for
