"""Website fingerprinting from packet sizes: capture -> trace -> defense -> attack -> verdict.

`train` and `identify` go from files to verdicts. Each step is also a subpackage that lists its own
public names, and they all pass traces as a `TraceSet`. A name is imported when it is first used.
"""

import lazy_loader

import forensic_core  # noqa: F401 (it must choose a cache for numba before any kernel loads)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
