"""Python runs this in every process that a test starts, since its folder is on PYTHONPATH.

Ray starts hundreds of workers for the tests, which spend most of their lives on imports. At Python's threshold of 700,
a fifth of that time goes to collecting garbage.
"""

import gc

gc.set_threshold(50_000)
