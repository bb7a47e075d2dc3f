"""Fitting the n-gram attack: the kernel's weights, the ridge regression, and its softmax.

The weights minimise the leave-one-out error. The regression of each site against the rest is exact
on a small set. A large one is shared among experts, each of which solves for a few similar sites
against the other traces that resemble those most, so memory stays linear in the traces.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import log_softmax, softmax

from forensic_core import progress
from traffic_fingerprinting.attacks._ngram.kernel import Embedding, Index, add_exponential_kernel
from traffic_fingerprinting.datasets.splitting import groups
from traffic_fingerprinting.tokens import token_products
from traffic_fingerprinting.traces import TraceSet

# Learning the families' weights.
_WEIGHTING_TRACES = 1000
_VISITS_PER_SITE = 16  # unless the sample has room for more
_OPTIMISER_STEPS = 12
_L2_PENALTY = 1.0  # pulls the log weights towards each other
_UNIFORM_SHARE = 0.2  # of the weight is spread evenly, as later traffic may differ
_LABEL_NOISE = 0.02  # the share of visits, such as failed loads, that no weights could put right

# Solving by experts.
_OWN_SHARE = 0.4  # of an expert's traces; the others are negative examples
_EXACT_FACTOR = 5  # experts overlap, so they save no time on a set this many times their size
_CENTRE_TOKENS = 256
_FEW_VISITS_SHARE = 0.75  # of the most visits that any site has
_ENOUGH_VISITS = 20  # visits; more hardly raise a site's scores

# Fitting the softmax.
_CALIBRATION_TRACES = 1200
# The values used when no visit can be left out, as with one visit a site.
_USUAL_INVERSE_TEMPERATURE = 35.0
_USUAL_BACKGROUND = 0.25
# Errors added to the sample, so that one without any is not taken for certainty. Platt's whole
# error blunts the softmax too far for later visits, whose margins are smaller.
_ADDED_ERRORS = 0.1


def weigh_families(
    postings: dict[str, csr_array],
    profiles: dict[str, np.ndarray],
    sites: np.ndarray,
    ridge: float,
    rng: np.random.Generator,
) -> dict[str, float]:
    """Return weights that sum to 1. They are equal unless two sites have more than one visit."""
    names = [*postings, *profiles]
    rows = _sample(sites, rng)
    classes, targets = np.unique(sites[rows], return_inverse=True)
    if len(classes) < 2:
        return dict.fromkeys(names, 1 / len(names))
    kernels = np.zeros((len(names), len(rows), len(rows)), np.float32)
    for name, kernel in zip(names, kernels, strict=True):
        if name in profiles:
            add_exponential_kernel(kernel, profiles[name][rows], profiles[name][rows], 1.0)
        else:
            sampled = postings[name][:, rows]
            kernel[:] = token_products(sampled.T.tocsr(), sampled)
    start = np.append(np.zeros(len(names)), 3.0)
    options = {"maxfun": _OPTIMISER_STEPS, "maxiter": _OPTIMISER_STEPS}
    best = minimize(
        leave_one_out_loss, start, (kernels, targets, ridge), "L-BFGS-B", True, options=options
    )
    weights = (1 - _UNIFORM_SHARE) * softmax(best.x[:-1]) + _UNIFORM_SHARE / len(names)
    return dict(zip(names, weights.tolist(), strict=True))


def leave_one_out_loss(
    parameters: np.ndarray, kernels: np.ndarray, targets: np.ndarray, ridge: float
) -> tuple[float, np.ndarray]:
    """Return the cross-entropy and its gradient by `parameters`.

    Those are the logarithms of the families' weights and of the softmax's inverse temperature.
    """
    logs, inverse_temperature = parameters[:-1], float(np.exp(min(parameters[-1], 7)))
    weights = softmax(logs).astype(kernels.dtype)
    truth = np.eye(targets.max() + 1, dtype=kernels.dtype)[targets]
    inverse = _invert(np.tensordot(weights, kernels, 1), ridge)
    dual, diagonal = inverse @ truth, np.diag(inverse)[:, None]
    scores = truth - dual / diagonal
    # Flooring the logits keeps denormal numbers, which are slow, out of the products below.
    probabilities = softmax(
        np.maximum(inverse_temperature * (scores - scores.max(axis=1)[:, None]), -30), axis=1
    )
    right = (probabilities * truth).sum(axis=1, keepdims=True)
    floored = right + _LABEL_NOISE / truth.shape[1]
    loss = -np.log(floored).sum() + _L2_PENALTY / 2 * logs @ logs

    by_score = inverse_temperature * (probabilities - truth) * right / floored
    by_dual = by_score / diagonal
    by_diagonal = (by_dual * dual / diagonal).sum(axis=1)
    by_kernel = (inverse @ by_dual) @ dual.T - (inverse * by_diagonal) @ inverse
    by_weight = np.tensordot(kernels, by_kernel, 2)
    by_log = weights * (by_weight - weights @ by_weight) + _L2_PENALTY * logs
    return float(loss), np.append(by_log, (by_score * scores).sum())


def _invert(kernel: np.ndarray, ridge: float) -> np.ndarray:
    kernel[np.diag_indices_from(kernel)] += ridge
    factorise, invert = lapack.get_lapack_funcs(("potrf", "potri"), (kernel,))
    upper, _ = invert(factorise(kernel.T, overwrite_a=True)[0], overwrite_c=True)
    return upper + np.triu(upper, 1).T


def _sample(sites: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a sample of rows from monitored sites that have several visits."""
    counts = np.bincount(sites[sites >= 0])
    repeated = rng.permutation(np.flatnonzero(counts > 1))
    visits = max(_VISITS_PER_SITE, _WEIGHTING_TRACES // max(len(repeated), 1))
    chosen = repeated[np.cumsum(np.minimum(counts[repeated], visits)) <= _WEIGHTING_TRACES]
    picks = [rng.permutation(np.flatnonzero(sites == site))[:visits] for site in chosen]
    return np.sort(np.concatenate([np.empty(0, int), *picks]))


def solve(
    embedding: Embedding,
    index: Index,
    weights: dict[str, float],
    sites: np.ndarray,
    held_out: np.ndarray,
    *,
    ridge: float,
    expert_size: int,
) -> tuple[csr_array, csr_array]:
    """Return the dual coefficients and the leave-out corrections to the scores, both (n, sites).

    Site -1 is background, with a target of zero everywhere. Traces that share a number in
    `held_out` are left out together, and those with -1 are not left out.
    """
    experts = list(_assign_experts(embedding, index, weights, sites, expert_size))
    # A site too large for one expert gets the mean of several.
    owners = np.bincount(np.concatenate([owned for owned, _ in experts]))
    targets = _site_targets(sites) / owners
    duals, shifts = [], []
    for owned, rows in progress.track(experts, "Fitting sites"):
        members = embedding.take(rows)
        kernel = members.index().similarity(members, weights, lower=True)
        kernel[np.diag_indices_from(kernel)] += ridge
        factor = cho_factor(kernel.T, overwrite_a=True, check_finite=False)
        truth = ((sites[rows, None] == owned) * targets[owned]).astype(np.float32)
        dual = cho_solve(factor, truth, check_finite=False)
        left, shift = _leave_out(factor, dual, held_out[rows], ridge)
        duals.append((dual, rows, owned))
        shifts.append((shift, rows[left], owned))
    shape = len(sites), len(owners)
    return _assemble(duals, shape), _assemble(shifts, shape)


def _site_targets(sites: np.ndarray) -> np.ndarray:
    """Return each site's target: 1, or more if it has so few visits that it would always lose."""
    visits = np.bincount(sites[sites >= 0])
    return np.sqrt(np.maximum(_FEW_VISITS_SHARE * min(visits.max(), _ENOUGH_VISITS) / visits, 1))


def _leave_out(
    factor: tuple[np.ndarray, bool], dual: np.ndarray, groups: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows in groups, and how their scores would change without their group."""
    left = np.flatnonzero(groups >= 0)
    picks = (np.arange(len(groups))[:, None] == left).astype(np.float32)
    inverse = cho_solve(factor, picks, check_finite=False)[left]
    together = groups[left, None] == groups[left]
    return left, ridge * dual[left] - np.linalg.solve(inverse * together, dual[left])


def _assemble(
    blocks: list[tuple[np.ndarray, np.ndarray, np.ndarray]], shape: tuple[int, int]
) -> csr_array:
    values = np.concatenate([block.ravel() for block, _, _ in blocks])
    rows = np.concatenate([np.repeat(rows, len(owned)) for _, rows, owned in blocks])
    columns = np.concatenate([np.tile(owned, len(rows)) for _, rows, owned in blocks])
    return csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape)


def _assign_experts(
    embedding: Embedding, index: Index, weights: dict[str, float], sites: np.ndarray, size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each expert's sites, and the rows that it learns from."""
    counts = np.bincount(sites[sites >= 0])
    if len(sites) <= _EXACT_FACTOR * size:
        yield np.arange(len(counts)), np.arange(len(sites))
        return
    capacity = int(size * _OWN_SHARE)
    centres = _centres(embedding, sites)
    waiting = np.arange(len(counts))
    while len(waiting):
        first = centres.take(waiting[:1])
        similarity = centres.take(waiting).index().similarity(first, weights)[0]
        waiting = waiting[np.argsort(-similarity, kind="stable")]
        taken = max(1, np.searchsorted(np.cumsum(counts[waiting]), capacity, side="right"))
        owned, waiting = np.sort(waiting[:taken]), waiting[taken:]
        own = np.isin(sites, owned)
        similarity = index.similarity(centres.take(owned), weights)[:, ~own]
        ranks = np.argsort(np.argsort(-similarity, axis=1), axis=1).min(axis=0)
        negatives = np.flatnonzero(~own)[np.argsort(ranks, kind="stable")]
        parts = -(-own.sum() // capacity)
        for part in range(parts):
            rows = np.flatnonzero(own)[part::parts]
            yield owned, np.sort(np.append(rows, negatives[: size - len(rows)]))


def _centres(embedding: Embedding, sites: np.ndarray) -> Embedding:
    """Return each site's mean embedding, with only its heaviest tokens."""
    rows = np.flatnonzero(sites >= 0).astype(np.int32)
    shares = (1 / np.bincount(sites[rows])[sites[rows]]).astype(np.float32)
    mean = csr_array((shares, (sites[rows].astype(np.int32), rows)), (sites.max() + 1, len(sites)))
    tokens = mean @ embedding.tokens
    for values in np.split(tokens.data, tokens.indptr[1:-1]):
        values[np.argsort(values)[:-_CENTRE_TOKENS]] = 0
    tokens.eliminate_zeros()
    return Embedding(tokens, {name: mean @ values for name, values in embedding.profiles.items()})


def choose_held_out(traces: TraceSet, sites: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a group number for each trace to leave out, or -1. An unmonitored site is a group."""
    group = groups(traces)
    order = rng.permutation(group.max() + 1)
    sizes = np.bincount(group)[order]
    small = sizes <= _CALIBRATION_TRACES // 2
    chosen = np.isin(group, order[small][np.cumsum(sizes[small]) <= _CALIBRATION_TRACES])
    replaceable = (sites < 0) | (np.bincount(sites + 1)[sites + 1] > 1)
    return np.where(chosen & replaceable, group, -1)


def calibrate(scores: np.ndarray, sites: np.ndarray, open_world: bool) -> tuple[float, float]:
    """Fit the inverse temperature, and the constant score of site -1, to left-out scores."""
    if not (sites >= 0).any():
        return _USUAL_INVERSE_TEMPERATURE, _USUAL_BACKGROUND
    classes = scores.shape[1] + open_world
    smoothing = _ADDED_ERRORS / (len(sites) + 2)
    truth = np.full((len(sites), classes), smoothing / classes)
    truth[np.arange(len(sites)), sites] += 1 - smoothing

    def loss(parameters: np.ndarray) -> float:
        log_ratio, background = parameters
        padded = np.column_stack([scores, np.full(len(scores), background)])[:, :classes]
        logs = log_softmax(_USUAL_INVERSE_TEMPERATURE * np.exp(log_ratio) * padded, axis=1)
        return -(truth * logs).sum() + log_ratio**2 + (background - _USUAL_BACKGROUND) ** 2

    best = minimize(loss, [0.0, _USUAL_BACKGROUND], method="L-BFGS-B", bounds=[(-6, 3), (-1, 1)])
    return _USUAL_INVERSE_TEMPERATURE * float(np.exp(best.x[0])), float(best.x[1])
