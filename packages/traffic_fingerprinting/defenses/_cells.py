"""Sets whose packets are all of one size, such as Tor's cells saved as 512 bytes."""

from dataclasses import replace

import numpy as np

from forensic_core import plugins
from traffic_fingerprinting.defense import Defended, Defense
from traffic_fingerprinting.traces import TraceSet


def as_cells_if_uniform(traces: TraceSet) -> TraceSet:
    """The same set, as cells if no two packets differ in size."""
    uniform = traces.has_sizes and traces.sizes.size and not np.ptp(np.abs(traces.sizes))
    return traces.as_cells() if uniform else traces


def simulate(defense: Defense, traces: TraceSet, seed: int = 0) -> Defended:
    """As `defense.apply`, except that a built-in defense keeps packets of one size at that size."""
    cells = as_cells_if_uniform(traces)
    if cells is traces or plugins.is_plugin(type(defense)):
        return defense.apply(traces, seed)
    defended = defense.apply(cells, seed)
    sizes = defended.traces.sizes * abs(traces.sizes[0])
    sized = replace(defended.traces, sizes=sizes, unit=traces.unit, resolution=traces.resolution)
    return replace(defended, traces=sized)
