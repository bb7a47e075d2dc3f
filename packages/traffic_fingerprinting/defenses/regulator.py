"""RegulaTor (Holland and Hopper, PETS 2022): downloads leave in decaying surges."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from forensic_core.errors import UserError
from traffic_fingerprinting.defenses._shaping import Schedule, Shaper, fragment

OPENING_PACKETS = 10  # the next download packet starts the first surge
OPENING_DOWNLOAD_RATE = 10.0  # packets a second
OPENING_UPLOAD_RATE = 5.0
MAX_RATE = 100_000


@dataclass(kw_only=True)
class RegulaTor(Shaper):
    """Sends downloads in surges of a fixed, fading shape, and paces uploads by them.

    Args:
        packet_size: The bytes in every packet sent; not used on cells.
        rate: Packets a second as a surge begins.
        decay: The share of that rate that is left after each second.
        threshold: A queue of this many seconds starts a new surge.
        budget: The number of download dummies is drawn below this.
        upload_ratio: Download packets for each upload slot.
        delay_cap: The longest that an upload waits, in seconds.
    """

    rate: float = 277.0
    decay: float = 0.94
    threshold: float = 3.55
    budget: int = 3550
    upload_ratio: float = 3.95
    delay_cap: float = 1.77

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.decay > 1:
            raise UserError(f"RegulaTor's decay must be at most 1, not {self.decay}.")
        if max(self.rate, self.rate / self.upload_ratio) > MAX_RATE:
            raise UserError(f"RegulaTor is simulated at up to {MAX_RATE:,} packets a second.")

    def _schedule(
        self, sizes: np.ndarray, times: np.ndarray, capacity: int, rng: np.random.Generator
    ) -> tuple[Schedule, Schedule]:
        outgoing, incoming = fragment(sizes, times, capacity)
        surge = incoming[: OPENING_PACKETS + 1].max(initial=0.0)
        budget = int(rng.integers(self.budget))
        server = Schedule(*download(incoming, surge, self.rate, self.decay, self.threshold, budget))
        sent = np.sort(np.concatenate(server), kind="stable")
        paced = sent[np.arange(0, len(sent), self.upload_ratio).astype(int)]
        slots = np.concatenate(
            [np.arange(0, surge, 1 / OPENING_UPLOAD_RATE), paced[paced >= surge]]
        )
        return Schedule(*upload(outgoing, slots, self.delay_cap)), server


@njit(cache=True)
def download(
    ready: np.ndarray, surge: float, peak: float, decay: float, threshold: float, budget: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return when the server sends the packets that are `ready` at these times, and dummies."""
    real, dummies = np.empty(len(ready)), np.empty(budget)
    sent = padded = arrived = 0
    now = 0.0
    while sent < len(ready):
        while arrived < len(ready) and ready[arrived] <= now:
            arrived += 1
        waiting = arrived - sent
        if waiting:
            real[sent] = now
            sent += 1
        elif padded < budget:
            dummies[padded] = now
            padded += 1
        if now < surge:
            now = min(now + 1 / OPENING_DOWNLOAD_RATE, surge)
            continue
        rate = max(1.0, peak * decay ** (now - surge))
        if waiting > threshold * rate:
            surge, rate = now, peak
        now += 1 / rate
    return real, dummies[:padded]


@njit(cache=True)
def upload(ready: np.ndarray, slots: np.ndarray, cap: float) -> tuple[np.ndarray, np.ndarray]:
    """Return real and dummy upload times. A packet waits `cap` seconds at most for a slot."""
    real = ready + cap
    free = np.ones(len(slots), np.bool_)
    slot = 0
    for i, time in enumerate(ready):
        slot = max(slot, int(np.searchsorted(slots, time)))
        if slot < len(slots) and slots[slot] < time + cap:
            real[i], free[slot] = slots[slot], False
            slot += 1
    return real, slots[free]
