"""How much each feature says about the class, from tables of counts: a row for each interval."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from beeids.learn.arrays import Floats, Indices

MOST_CUTS = 1024  # that are tried on one feature

Codes = NDArray[np.uint16]


def crossed(rows: Codes | Indices, columns: Codes | Indices) -> Floats:
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    cells = rows.astype(np.intp) * shape[1] + columns
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape).astype(float)


def entropy(counts: Floats) -> Floats:
    """In bits, along the last axis."""
    return np.asarray(entr(_shares(counts)).sum(axis=-1) / np.log(2))


def _shares(counts: Floats) -> Floats:
    return np.asarray(counts / np.maximum(1, counts.sum(axis=-1, keepdims=True)))


def discretised(values: Floats, classes: Indices) -> Codes:
    """Each value's interval, by Fayyad and Irani's rule of minimum description length."""
    ordered = np.sort(values)
    edges = np.unique(ordered)
    if len(edges) > MOST_CUTS:
        edges = np.unique(ordered[np.linspace(0, len(ordered) - 1, MOST_CUTS).astype(int)])
    bins = np.searchsorted(edges, values)
    counts = crossed(bins, classes)
    starts, spans = np.zeros(len(counts), np.uint16), [(0, len(counts))]
    while spans:
        low, high = spans.pop()
        if cut := _cut_that_pays(counts[low:high]):
            starts[low + cut] = 1
            spans += [(low, low + cut), (low + cut, high)]
    return starts.cumsum(dtype=np.uint16)[bins]


def _cut_that_pays(counts: Floats) -> int:
    if len(counts) < 2:
        return 0
    whole, below = counts.sum(axis=0), counts.cumsum(axis=0)[:-1]
    sides = np.stack([below, whole - below], axis=1)
    left_over = (entropy(sides) * sides.sum(axis=2)).sum(axis=1)
    best, size = int(left_over.argmin()), whole.sum()
    parts = np.vstack([whole, sides[best]])
    present = np.count_nonzero(parts, axis=1)
    cost = np.log2(size - 1) + present[0] * np.log2(3) + np.log2(1 - 2 * 3.0 ** -present[0])
    cost -= (present * entropy(parts)) @ [1, -1, -1]
    return best + 1 if size * entropy(whole) - left_over[best] > cost else 0


def information_gain(counts: Floats) -> float:
    margins = entropy(counts.sum(axis=0)) + entropy(counts.sum(axis=1))
    return max(0.0, float(margins - entropy(counts.ravel())))


def gain_ratio(counts: Floats) -> float:
    return information_gain(counts) / (float(entropy(counts.sum(axis=1))) or 1)


def symmetric_uncertainty(counts: Floats) -> float:
    margins = entropy(counts.sum(axis=0)) + entropy(counts.sum(axis=1))
    return 2 * information_gain(counts) / (float(margins) or 1)


def chi_square(counts: Floats) -> float:
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return float(np.sum((counts - expected) ** 2 / expected))


def significance(counts: Floats) -> float:
    """The mean of the association from attribute to class and that from class to attribute."""
    return (_association(counts) + _association(counts.T)) / 2 if len(counts) > 1 else 0.0


def _association(counts: Floats) -> float:
    """How far each row's conditional probabilities are from those of all other rows."""
    likelier = np.maximum(_shares(counts), _shares(counts.sum(axis=0) - counts))
    return float(likelier.sum(axis=1).mean() - 1)
