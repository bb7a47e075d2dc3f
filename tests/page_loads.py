"""Synthetic page loads: each site has its own sizes, order and pace, and visits add noise."""

import numpy as np

from traffic_fingerprinting.traces import Trace, TraceSet


def page_loads(sites=4, visits=6, packets=40, seed=0):
    rng = np.random.default_rng(seed)
    traces, labels, names = [], [], []
    for site in range(sites):
        own = np.random.default_rng(site)
        count = packets + 4 * site
        sizes = np.where(own.random(count) < 0.3, 0.3, -1) * own.integers(100, 1400, count)
        gaps = own.exponential(0.05, count)
        for visit in range(visits):
            kept = rng.random(count) > 0.03
            times = np.cumsum(gaps * rng.uniform(0.9, 1.1, count))[kept]
            traces.append(Trace(sizes[kept].astype(int), times - times[0]))
            labels.append(str(site))
            names.append(f"{site}-{visit}")
    return TraceSet.from_traces(traces, labels=labels, names=names)


def packets_of(traces):
    return [trace.sizes.tolist() for trace in traces]
