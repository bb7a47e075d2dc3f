"""Profile hidden Markov models (Zhuo et al., IEEE TIFS 2018), built and scored by HMMER."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forensic_core.errors import UserError
from forensic_core.estimator import added_setting
from forensic_core.fanout import in_threads
from traffic_fingerprinting import symbols
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.attacks import _hmmer
from traffic_fingerprinting.attacks._neighbours import unmonitored_class
from traffic_fingerprinting.datasets.splitting import ranks
from traffic_fingerprinting.traces import TraceSet

_FULL_SIZES = (1448, 1460)
_PACKETS_PER_FULL = 50  # one full-size packet is kept for this many of the sequence's length
_MIN_FILTER_SHARE = 0.6  # of the best filter score
_WEAK_BITS = 0.1  # for each letter; under this, the filter's ranking is little better than noise
_MAX_CANDIDATES = 40
_THRESHOLD_TRACES = 100


@dataclass(kw_only=True)
class PHMM(Attack):
    """A profile HMM for each site. The best hit wins, and with no hit it abstains.

    Unmonitored traces get no profile. They set the score that a hit must beat. HMMER is slow on
    traffic, so it scans only the profiles that an ungapped filter ranks highest.

    Args:
        packets: The most packets read from a trace.
        repeats: The most packets of any one size that are kept, or None for no limit. Runs of
            one size match every site's profile, and drown the sizes that tell sites apart.
        fragment_share: HMMER's `--fragthresh`. A visit that spans less than this share of its
            site's alignment is taken for a fragment, so one long visit can shape the profile.
        candidates: The filter's best profiles that are scanned, or None to scan every profile.
        margin: Up to 40 more are scanned, if the filter has them within this many bits of its best.
    """

    version: ClassVar[int] = 2
    needs_sizes: ClassVar[bool] = True

    packets: int = 400
    repeats: int | None = added_setting(8, before=None)
    fragment_share: float = added_setting(0.0, before=0.5)
    candidates: int | None = 3
    margin: float = added_setting(60.0, before=0.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.fragment_share <= 1:
            raise UserError(f"fragment_share must lie from 0 to 1, not {self.fragment_share}.")

    def _fit(self, traces: TraceSet, targets: np.ndarray) -> None:
        sequences = self._sequences(traces)
        other = unmonitored_class(self.classes_)
        self.sites_ = np.unique(targets[targets != other])
        self.background_ = _hmmer.letter_frequencies(sequences)
        self.profiles_ = in_threads(
            lambda site: _hmmer.build_profile(
                [sequences[i] for i in np.flatnonzero(targets == site)], self.fragment_share
            ),
            self.sites_.tolist(),
            "Building profiles",
        )
        if other is not None:
            rng = np.random.default_rng(self.seed)
            sample = rng.permutation(np.flatnonzero(targets == other))[:_THRESHOLD_TRACES]
            self.threshold_ = float(self._hits([sequences[i] for i in sample]).max())

    def _scores(self, traces: TraceSet) -> np.ndarray:
        scores = np.zeros((len(traces), len(self.classes_)))
        scores[:, self.sites_] = self._hits(self._sequences(traces))
        if (other := unmonitored_class(self.classes_)) is not None:
            scores[:, other] = max(self.threshold_, 1.0)
        return scores

    def _hits(self, sequences: list[str]) -> np.ndarray:
        """(sequences, profiles) bit scores, 0 where there is no hit."""
        passed = self._shortlist(sequences)

        def scan(column: int) -> np.ndarray:
            chosen = [sequences[row] for row in np.flatnonzero(passed[:, column])]
            return _hmmer.bit_scores(self.profiles_[column], chosen, len(self.profiles_))

        scores = np.zeros(passed.shape)
        scanned = in_threads(scan, range(len(self.profiles_)), "Scanning with HMMER")
        scores.T[passed.T] = np.concatenate(scanned)
        return scores

    def _shortlist(self, sequences: list[str]) -> np.ndarray:
        """(sequences, profiles) mask of the pairs that are worth HMMER's time."""
        if self.candidates is None:
            return np.ones((len(sequences), len(self.profiles_)), bool)
        rough = np.column_stack(
            in_threads(
                lambda profile: _hmmer.filter_scores(profile, sequences, self.background_),
                self.profiles_,
                "Filtering profiles",
            )
        )
        places = np.argsort(np.argsort(-rough, axis=1, kind="stable"), axis=1)
        best = rough.max(axis=1, keepdims=True)
        weak = best < _WEAK_BITS * np.array([[len(sequence)] for sequence in sequences])
        leading = (places < self.candidates) & (rough >= _MIN_FILTER_SHARE * best)
        return leading | ((weak | (rough > best - self.margin)) & (places < _MAX_CANDIDATES))

    def _sequences(self, traces: TraceSet) -> list[str]:
        """Each trace in Zhuo's letters, less most of its full-size and repeated packets."""
        sequences = []
        for sizes, _ in traces:
            full = np.isin(np.abs(sizes), _FULL_SIZES)
            kept = sizes[~full | (np.cumsum(full) <= max(self.packets // _PACKETS_PER_FULL, 1))]
            words = symbols.words(kept)
            if self.repeats:
                words = words[ranks(words, np.arange(len(words))) < self.repeats]
            sequences.append(symbols.spell(words[: self.packets]))
        return sequences
