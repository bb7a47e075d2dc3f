"""Made-up pages: each has its own objects, all but one of which a visit fetches."""

import numpy as np
from hypothesis import strategies as st

from traffic_fingerprinting.traces import Trace, TraceSet


def visit_pages(sites, visits, seed=0, objects=6):
    """`sites` are numbers, and a site's page is the same whatever the seed."""
    rng = np.random.default_rng(seed)
    traces, labels = [], []
    for site in sites:
        page = np.random.default_rng([site, 99])
        fetches = [
            [page.integers(100, 700), *[-1448] * page.integers(5), -page.integers(50, 1400)]
            for _ in range(objects)
        ]
        waits = page.uniform(0.01, 0.3, objects)
        for _ in range(visits):
            kept = np.delete(np.arange(objects), rng.integers(objects))
            sizes = np.concatenate([fetches[i] for i in kept])
            gaps = rng.exponential(2e-4, len(sizes))
            gaps[sizes > 0] += waits[kept] * rng.uniform(0.9, 1.1, len(kept))
            traces.append(Trace(sizes, (gaps.cumsum() - gaps[0]).round(6)))
            labels.append(f"site{site}")
    return TraceSet.from_traces(traces, labels=labels)


@st.composite
def any_trace(draw):
    """Odd ones too: one packet, one direction, equal times, sizes far above a full packet."""
    packet = st.tuples(
        st.sampled_from([-1, 1]), st.integers(1, 6000), st.sampled_from([0, 1, 37, 9001])
    )
    signs, sizes, ticks = np.array(draw(st.lists(packet, min_size=1, max_size=30))).T
    return Trace(signs * sizes, (ticks.cumsum() - ticks[0]) / 1e4)
