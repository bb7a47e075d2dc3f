"""Benchmarks of training and running the traffic attacks."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn.decomposition import NMF
from sklearn.ensemble import RandomForestClassifier

from experiments.bench import Measurement, Measurements, cpu_seconds, growth
from forensic_core.catalogue import MissingData
from traffic_fingerprinting import datasets, formats
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.attacks._forest import Forest
from traffic_fingerprinting.attacks._topics import fit_plsi
from traffic_fingerprinting.attacks.kfp import kfp_features
from traffic_fingerprinting.attacks.pf import inverse_frequencies, tf_idf, word_counts
from traffic_fingerprinting.datasets.splitting import visit_numbers
from traffic_fingerprinting.defenses import DEFENSES
from traffic_fingerprinting.identification import Identifier
from traffic_fingerprinting.traces import TraceSet

TREES, PHMM_TRACES = 50, 40
TOPICS, ITERATIONS = 150, 50
UPDATED_SITES, NEW_VISITS = 100, 3
MANY_TRACES = 5000
#: (documents, topics) mixtures and (words, topics) topics, each on any scale.
Factors = tuple[np.ndarray, np.ndarray]


def closed_split(name: str) -> tuple[str, datasets.TraceSplit]:
    """Return a set's name and split. A lab set stands in for one that is not on this machine."""
    try:
        return name, datasets.splits(name)[0]
    except MissingData:
        return closed_split("lab_shadowsocks")


def baselines(folder: Path) -> Measurements:
    """Our forest against scikit-learn's, and PHMM's filter against a scan of every profile."""
    name, split = closed_split("alexa200")
    train, test = kfp_features(split.train), kfp_features(split.test)
    classes, targets = np.unique(split.train.labels, return_inverse=True)
    Forest(trees=1).fit(train, targets).votes(test)
    peer = RandomForestClassifier(TREES, random_state=0)
    votes: list[np.ndarray] = []
    ours = cpu_seconds(lambda: votes.append(Forest(trees=TREES).fit(train, targets).votes(test)))
    theirs = cpu_seconds(lambda: votes.append(peer.fit(train, targets).predict_proba(test)))
    accuracies = (np.mean(classes[each.argmax(axis=1)] == split.test.labels) for each in votes)
    note = "Accuracy {:.1%}; theirs {:.1%}.".format(*accuracies)
    yield Measurement(f"{TREES} trees of k-FP on {name}", "scikit-learn", ours, theirs, note=note)

    name, split = closed_split("alexa74")
    phmm = ATTACKS.create("phmm").fit(split.train, split.train.labels)
    traces = split.test.take(np.random.default_rng(0).permutation(len(split.test))[:PHMM_TRACES])
    phmm.predict(traces.take([0]))
    answers: list[np.ndarray] = []
    ours = cpu_seconds(lambda: answers.append(phmm.predict(traces)))
    theirs = cpu_seconds(lambda: answers.append(phmm.set_params(candidates=None).predict(traces)))
    same, right = np.equal(*answers).sum(), np.equal(answers, traces.labels).sum(axis=1)
    note = f"The same answer for {same}; right for {right[0]}, against {right[1]}."
    job = f"PHMM on {len(traces)} traces of {name}"
    yield Measurement(job, "HMMER on every profile", ours, theirs, note=note)


def ngram(folder: Path) -> Measurements:
    """The time to train the n-gram attack, against DF's."""
    data, split = closed_split("alexa74")

    def cost(name: str, **settings: int) -> float:
        attack, warm_up = ATTACKS.create(name, **settings), split.with_visits(2).train
        attack.fit(warm_up, warm_up.labels)
        return cpu_seconds(lambda: attack.fit(split.train, split.train.labels))

    job = f"Train ngram on {data} ({len(split.train):,} traces)"
    note = "DF's cost is that of 3 epochs, scaled to the usual 30."
    yield Measurement(job, "DF", cost("ngram"), 10 * cost("df", epochs=3), target=10, note=note)


def plsi(folder: Path) -> Measurements:
    """PLSI against enstop and scikit-learn's NMF, run until its likelihood reaches theirs."""
    name, split = closed_split("alexa74")
    counts = word_counts(split.train)
    documents = tf_idf(counts, inverse_frequencies(counts))
    for peer, fit, target in ("enstop", _enstop, 10), ("scikit-learn KL NMF", _nmf, 1):
        goal = _log_likelihood(documents, *fit(documents))  # which also compiles it
        for iterations in range(ITERATIONS, 4 * ITERATIONS, 5):
            fit_ours = partial(fit_plsi, documents, TOPICS, iterations, 0)
            if (reached := _log_likelihood(documents, *fit_ours())) >= goal:
                break
        ours, theirs = cpu_seconds(fit_ours, 3), cpu_seconds(partial(fit, documents), 2)
        note = (
            f"Mean log-likelihood {reached:.4f} after {iterations} iterations; "
            f"theirs {goal:.4f} after {ITERATIONS}."
        )
        yield Measurement(f"Fit {TOPICS} topics to {name}", peer, ours, theirs, "s", target, note)


def _log_likelihood(documents: csr_array, mixtures: np.ndarray, topics: np.ndarray) -> float:
    """The weighted mean of log P(word | document)."""
    entries = documents.tocoo()
    model = mixtures.astype(float) @ topics.T
    likelihoods = model[entries.row, entries.col] / model.sum(axis=1)[entries.row]
    return float(np.average(np.log(np.maximum(likelihoods, 1e-12)), weights=entries.data))


def _enstop(documents: csr_array) -> Factors:
    # Its estimator would first rescale the rows, and so maximise another likelihood.
    from enstop.plsa import plsa_fit

    weights = np.ones(documents.shape[0], np.float32)
    mixtures, topics = plsa_fit(
        csr_matrix(documents), TOPICS, weights, n_iter=ITERATIONS, tolerance=0.0, random_state=0
    )
    return mixtures, topics.T


def _nmf(documents: csr_array) -> Factors:
    """NMF with the Kullback-Leibler loss on a dense float32 matrix, which is its quickest way."""
    options = {"beta_loss": "kullback-leibler", "solver": "mu", "init": "random", "tol": 0}
    model = NMF(TOPICS, max_iter=ITERATIONS, random_state=0, **options)
    with warnings.catch_warnings(action="ignore"):
        return model.fit_transform(documents.toarray()), model.components_.T


def update(folder: Path) -> Measurements:
    """Updating a model with a few visits to each site, against training it."""
    name, split = closed_split("alexa200")
    sites = np.unique(split.train.labels)[:UPDATED_SITES]
    old = split.train[np.isin(split.train.labels, sites)]
    new = split.test[np.isin(split.test.labels, sites) & (visit_numbers(split.test) < NEW_VISITS)]
    model = Identifier(attack=ATTACKS.create("ngram")).fit(new)  # loads libraries and kernels
    training = cpu_seconds(lambda: model.fit(old))
    updating = cpu_seconds(lambda: model.updated(new))
    job = f"Update {len(sites)} sites of {name} with {NEW_VISITS} visits each"
    yield Measurement(job, f"training on {len(old):,} visits", updating, training, target=3)


def traffic_growth(folder: Path) -> Measurements:
    """How the time to read, defend, learn and classify traces grows with their number."""

    def read(count: int) -> Callable[[], object]:
        formats.write_wang(_repeated(count), folder / str(count))
        return partial(formats.read_traces, folder / str(count))

    def defend(count: int) -> Callable[[], object]:
        traces = _repeated(count)
        return lambda: [DEFENSES.create(x).apply(traces).time_overhead for x in DEFENSES.names()]

    def train(count: int) -> Callable[[], object]:
        traces = _repeated(count)
        return partial(ATTACKS.create("ngram").fit, traces, traces.labels)

    def predict(count: int) -> Callable[[], object]:
        known = _repeated(MANY_TRACES // 10)
        return partial(ATTACKS.create("ngram").fit(known, known.labels).predict, _repeated(count))

    yield growth("Read {:,} trace files", read, MANY_TRACES)
    yield growth("Apply every defense to {:,} traces", defend, MANY_TRACES)
    yield growth("Train ngram on {:,} traces", train, MANY_TRACES)
    yield growth("Name the sites of {:,} traces", predict, MANY_TRACES)


def _repeated(count: int) -> TraceSet:
    """The lab's visits, repeated under new site names until there are `count`."""
    lab = datasets.load("lab_tls")
    rounds, rows = np.divmod(np.arange(count), len(lab))
    return lab.take(rows).labelled(np.char.add(lab.labels[rows], rounds.astype(str)))


BENCHMARKS = [baselines, ngram, plsi, update, traffic_growth]
