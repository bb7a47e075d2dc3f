"""Attacked images on disk, in one store, and moving their perturbations onto other photos.

`generate` makes the `Corpus` of a list of `Job`s, and `sample` one of attacks drawn at random.
Those need torch, so each name is imported when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
