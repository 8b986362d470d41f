"""Feature selection: MFST (Munther et al., 2024) and the reductions of Do Xuan et al. (2021)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from beeids.learn import filters
from beeids.learn.arrays import Floats, Indices
from beeids.learn.estimators import labelled
from beeids.learn.filters import Codes, crossed

FILTERS = {
    "significance": filters.significance,
    "fcbf": filters.symmetric_uncertainty,
    "chi_square": filters.chi_square,
    "gain_ratio": filters.gain_ratio,
}


class _Selector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    support_: NDArray[np.bool_]
    scores_: Floats  # higher is better

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return self.support_


class _Supervised(_Selector):
    def _discretised(self, rows: ArrayLike, y: ArrayLike) -> tuple[list[Codes], Indices]:
        matrix, classes = labelled(self, rows, y)
        return [filters.discretised(values, classes) for values in matrix.T], classes

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class MFST(_Supervised):
    """Each filter votes for its best ⌊log₂ n⌋ + 1 features, and Borda points settle ties.

    `ranks_` has each filter's rank of each feature, from 0, and `scores_` the Borda points.
    """

    def __init__(self, voters: Sequence[str] = tuple(FILTERS)) -> None:
        self.voters = voters

    def fit(self, rows: ArrayLike, y: ArrayLike) -> Self:
        features, classes = self._discretised(rows, y)
        wanted = len(features).bit_length()
        self.ranks_ = {}
        for name in self.voters:
            merits = np.array([FILTERS[name](crossed(codes, classes)) for codes in features])
            order = np.argsort(-merits, kind="stable")
            if name == "fcbf":
                order = _predominant_first(order, merits, features, wanted)
            self.ranks_[name] = np.argsort(order)
        ranks = np.array(list(self.ranks_.values()))
        self.votes_ = (ranks < wanted).sum(axis=0)
        self.scores_ = (len(features) - 1 - ranks).sum(axis=0)
        self.support_ = np.argsort(np.lexsort((-self.scores_, -self.votes_))) < wanted
        return self


def _predominant_first(
    order: Indices, merits: Floats, features: list[Codes], wanted: int
) -> Indices:
    """FCBF: a feature is redundant if a better one says as much about it as the class does."""
    kept: list[int] = []
    for place in order:
        if len(kept) < wanted and all(
            filters.symmetric_uncertainty(crossed(features[place], features[better]))
            < merits[place]
            for better in kept
        ):
            kept.append(place)
    return np.concatenate([kept, order[~np.isin(order, kept)]])


class InformationGain(_Supervised):
    """Drops the features that say under `threshold` bits about the class, but never the best."""

    def __init__(self, threshold: float = 0.01) -> None:
        self.threshold = threshold

    def fit(self, rows: ArrayLike, y: ArrayLike) -> Self:
        features, classes = self._discretised(rows, y)
        gains = [filters.information_gain(crossed(codes, classes)) for codes in features]
        self.scores_ = np.array(gains)
        self.support_ = self.scores_ >= min(self.threshold, max(gains))
        return self


class Correlation(_Selector):
    """Drops the later of two features whose Pearson |r| reaches `threshold`.

    `scores_` is 1 - |r| with the most alike of the earlier features that were kept.
    """

    def __init__(self, threshold: float = 0.9) -> None:
        self.threshold = threshold

    def fit(self, rows: ArrayLike, y: object = None) -> Self:
        matrix = validate_data(self, rows, dtype=np.float64)
        centred = matrix - matrix.mean(axis=0)
        lengths = np.linalg.norm(centred, axis=0)
        centred /= np.where(lengths, lengths, 1)
        self.support_, self.scores_ = np.zeros(len(lengths), bool), np.zeros(len(lengths))
        for place, alike in enumerate(np.abs(centred.T @ centred)):
            nearest = alike[self.support_].max(initial=0)
            self.support_[place], self.scores_[place] = nearest < self.threshold, 1 - nearest
        return self


SELECTORS: dict[str, Callable[[], Any]] = {
    "mfst": MFST,
    "correlation": Correlation,
    "gain": InformationGain,
    "pca": partial(PCA, n_components=0.95),
}
