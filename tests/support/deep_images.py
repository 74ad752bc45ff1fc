"""Images of more than 8 bits, as files."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

SIDE = 16


RAMP = np.arange(SIDE * SIDE).reshape(SIDE, SIDE) / 255  # from 0 to 1


def saved(pixels, kind="TIFF", **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def png_16(pixels):
    """Of grey and alpha, RGB or RGBA, none of which Pillow writes."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + zlib.compress(rows)) + chunk(b"IEND")


def between(low, high, dtype, picture=RAMP):
    return (low + (high - low) * picture).astype(dtype)
