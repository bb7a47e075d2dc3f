"""The default limits of a scan. The command line shows them, so this module imports nothing."""

#: The pixels in one image: a little more than a phone's photo has.
MAX_PIXELS = 52_000_000
#: The seconds that one call of a `Guard` may take.
TIMEOUT = 30
