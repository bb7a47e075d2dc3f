"""Triplet Fingerprinting (Sirinam et al., CCS 2019): few-shot matching of learned embeddings."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from forensic_core.errors import NotApplicable
from traffic_fingerprinting.attacks._network import PacketNetwork
from traffic_fingerprinting.attacks.df import convolutional_blocks
from traffic_fingerprinting.datasets.splitting import ranks
from traffic_fingerprinting.traces import TraceSet

_VISITS_TOGETHER = 4  # of one site in a batch, so that each has positives
_TEMPERATURE = 0.05  # of the softmax over cosines, which changes no ranking


@dataclass(kw_only=True)
class TripletFingerprinting(PacketNetwork):
    """Embeds a trace with DF's convolutions, and answers with the nearest site's mean embedding.

    The embedding is learned from all sites that have two visits or more, so a site with few
    visits gains from others that have many.

    Args:
        dimensions: The length of an embedding.
        margin: How much more alike, in cosine, visits to one site must be than visits to two.
    """

    dimensions: int = 64
    margin: float = 0.1

    def _fit(self, traces: TraceSet, targets: np.ndarray) -> None:
        if np.bincount(targets).max() < 2:
            raise NotApplicable("needs two visits to some site, to learn what visits share")
        super()._fit(traces, targets)
        sums = np.zeros((len(self.classes_), self.dimensions))
        np.add.at(sums, targets, _unit(self._outputs(traces)))
        self.centres_ = _unit(sums)

    def _build(self, classes: int) -> nn.Module:
        blocks, features = convolutional_blocks(self.channels_, self.length_, dropout=0.1)
        network = nn.Sequential(*blocks, nn.Linear(features, self.dimensions))
        return network.to(memory_format=torch.channels_last)

    def _order(self, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        runs = ranks(targets, rng.permutation(len(targets))) // _VISITS_TOGETHER
        _, run = np.unique(runs * len(self.classes_) + targets, return_inverse=True)
        return np.argsort(rng.permutation(run.max() + 1)[run], kind="stable")

    def _loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return triplet_loss(outputs, targets, self.margin)

    def _scores(self, traces: TraceSet) -> np.ndarray:
        return np.exp((_unit(self._outputs(traces)) @ self.centres_.T - 1) / _TEMPERATURE)


def triplet_loss(embeddings: Tensor, targets: Tensor, margin: float) -> Tensor:
    """The mean hinge loss on cosines, over the batch's triplets that break the margin."""
    unit = nn.functional.normalize(embeddings)
    cosines, same = unit @ unit.T, targets[:, None] == targets
    anchors, positives = torch.triu(same, 1).nonzero(as_tuple=True)
    anchors, positives = torch.cat([anchors, positives]), torch.cat([positives, anchors])
    losses = torch.relu(cosines[anchors] - cosines[anchors, positives, None] + margin)
    losses = losses * ~same[anchors]
    return losses.sum() / losses.count_nonzero().clamp(min=1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
