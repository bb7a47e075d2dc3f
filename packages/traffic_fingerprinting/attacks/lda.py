"""PF with Latent Dirichlet Allocation in place of PLSI, which the paper leaves as future work."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from traffic_fingerprinting.attacks import _topics
from traffic_fingerprinting.attacks.pf import PF, tf_idf


@dataclass(kw_only=True)
class LDA(PF):
    """PF with LDA as its topic model. Its settings are PF's."""

    known: str = "folded"  # as is usual with LDA

    def _fit_topics(self, counts: csr_array, topics: int) -> tuple[np.ndarray, np.ndarray]:
        return _topics.fit_lda(self._documents(counts), topics, self.iterations, self.seed)

    def _fold_in(self, counts: csr_array, topics: np.ndarray) -> np.ndarray:
        return _topics.fold_in_lda(self._documents(counts), topics, self.iterations)

    def _documents(self, counts: csr_array) -> csr_array:
        """TF-IDF weights, scaled to each trace's length because the priors count words."""
        weighted = tf_idf(counts, self.idf_)
        scale = counts.sum(axis=1) / np.maximum(weighted.sum(axis=1), 1e-12)
        return csr_array(weighted * scale[:, None], dtype=np.float32)
