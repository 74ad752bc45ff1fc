"""HCP's hypotheses: the boxes of an image that may each hold one object.

A generator takes a uint8 RGB image (H, W, 3) and a count, and gives at most that many boxes (n, 4), best first. A box
is (left, top, right, bottom) in pixels from the top left corner, so the whole image is (0, 0, W, H).
The `grid` needs no image, and gives fractions of the sides.
"""
