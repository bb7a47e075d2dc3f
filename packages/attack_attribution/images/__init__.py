"""Images: reading them, the photos and views that attacks are made on, and benign edits."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["photos"])
