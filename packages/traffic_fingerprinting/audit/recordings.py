"""Comparing traces recorded with a defense on against those recorded with it off."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forensic_core.errors import UserError
from traffic_fingerprinting.audit.flaws import Flaw, recording_flaws
from traffic_fingerprinting.audit.measurement import NotMeasured, Result, Scenario
from traffic_fingerprinting.audit.open_world import OpenWorldScenario
from traffic_fingerprinting.audit.partition import Partition, monitored
from traffic_fingerprinting.defenses import Overheads, as_cells_if_uniform
from traffic_fingerprinting.formats import maybenot
from traffic_fingerprinting.traces import TraceSet

_COMPARABLE_SHARE = 0.9  # of the undefended visits; with fewer, a recording gets its own baseline


@dataclass(frozen=True, eq=False)
class Recording:
    """A set of defended traces.

    Attributes:
        partition: Its visits to the sites that the undefended set has too.
        from_maybenot: Whether Maybenot's simulator wrote it, in which case it holds cells.
    """

    name: str
    traces: TraceSet
    partition: Partition
    overheads: Overheads
    from_maybenot: bool

    @classmethod
    def of(
        cls, name: str, traces: TraceSet, undefended: TraceSet, header_bytes: int | None, seed: int
    ) -> Self:
        """Match a recording's sites with the undefended ones by name, and work out its costs."""
        if from_maybenot := maybenot.is_simulator_output(traces):
            traces, undefended = traces.as_cells(), undefended.as_cells()
        visits = monitored(traces)
        shared = np.intersect1d(visits.labels, undefended.labels)
        if len(shared) < 2:
            raise UserError(
                f"{name} shares {len(shared)} of its sites with the undefended traces, and a "
                f"comparison needs two. It has {_first_sites(visits)}, where they have "
                f"{_first_sites(undefended)}. Give each site one name in both."
            )
        try:
            partition = Partition.of(visits.take(np.isin(visits.labels, shared)), seed)
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
        off = undefended.take(np.isin(undefended.labels, shared))
        overheads = Overheads.recorded(off, partition.traces, header_bytes)
        return cls(name, traces, partition, overheads, from_maybenot)

    def measure(self, undefended: Scenario) -> Result | NotMeasured:
        """Attack the undefended sample's sites, with no more visits to each than it has."""
        try:
            partition = self.partition.matched_to(undefended.partition, undefended.seed)
            matched = undefended.partition.matched_to(partition, undefended.seed)
        except UserError:
            return NotMeasured(self.name, "too few of its sites are in the sample")
        found = replace(undefended, partition=partition).measure(name=self.name)
        if isinstance(found, NotMeasured):
            return found
        found = replace(found, recorded=True, overheads=self.overheads)

        # What a recording fails to hold must not count as hidden by its defense.
        full = as_cells_if_uniform(matched.traces)
        reduced = full if self.traces.has_sizes else full.as_cells()
        reduced = reduced if self.traces.has_times else replace(reduced, times=None)
        if reduced.kind != full.kind:
            found = replace(found, reduced_to=reduced.kind)
        if found.reduced_to or len(partition.traces) < _COMPARABLE_SHARE * len(
            undefended.partition.traces
        ):
            baseline = undefended.accuracy_only(matched.with_traces(reduced)).measure()
            return replace(found, baseline=getattr(baseline, "accuracy", None))
        return found

    def open_world(self, undefended: OpenWorldScenario, seed: int) -> OpenWorldScenario | None:
        """Return the recording's counterpart of the undefended open world, if it has one."""
        partition = self.partition.matched_to(undefended.partition, seed)
        world = OpenWorldScenario.of(partition, self.traces if undefended.others else None)
        return world if world and bool(world.others) == bool(undefended.others) else None

    def flaws(self) -> Iterator[Flaw]:
        """Yield what is wrong with the recording."""
        yield from recording_flaws(self.name, self.partition)
        if self.from_maybenot and (self.overheads.packet_overhead or 0) < -0.01:
            yield Flaw(
                "cut traces",
                f"{self.name} has fewer packets than the undefended traces, so its costs and "
                "accuracy are too low. Raise the simulator's trace_length.",
            )


def _first_sites(traces: TraceSet) -> str:
    return ", ".join(np.unique(traces.labels)[:3]) or "none"
