"""From a pcap or pcapng file to a trace, which holds no address and no payload.

`records` walks the file, `headers` and `rare_links` decode its frames, and `packets` keeps those
with payload. `client` gives them a direction, `repeats` drops retransmissions and duplicates, and
`preparation` makes them ready for a model. `reading` joins these steps.
"""

from traffic_fingerprinting.capture.reading import Capture, CaptureReader, NoPayload, OpenedFile

__all__ = ["Capture", "CaptureReader", "NoPayload", "OpenedFile"]
