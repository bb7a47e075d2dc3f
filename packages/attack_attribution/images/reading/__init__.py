"""Images out of whatever holds them, upright, at their own size and on one scale.

Pixels are (H, W, 3) grey levels from 0 to 255: uint8, or float32 where a floating-point source lies
off the 8-bit grid. `find_parts` reads folders, archives and batches a little at a time, and
`read_image` reads one image.
"""

from attack_attribution.images.reading.containers import find_parts, find_photos
from attack_attribution.images.reading.inputs import (
    ImageLike,
    read_image,
    read_images,
    read_pixels,
)
from attack_attribution.images.reading.kinds import SUFFIXES
from attack_attribution.images.reading.levels import to_bytes
from attack_attribution.images.reading.parts import Origin, Part

__all__ = [
    "SUFFIXES",
    "ImageLike",
    "Origin",
    "Part",
    "find_parts",
    "find_photos",
    "read_image",
    "read_images",
    "read_pixels",
    "to_bytes",
]
