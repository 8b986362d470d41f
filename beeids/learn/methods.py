"""Fits each method on a matrix with scikit-learn, and keeps only its plain arrays."""

from collections.abc import Callable

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from beeids.learn.arrays import Floats, Indices
from beeids.learn.estimators import Classifier, SampledSVM
from beeids.learn.predictors import Bayes, Boosted, Forest, Linear, Predictor
from beeids.learn.stack import StackedEnsemble
from beeids.learn.trees import Trees

TREES = 100
LEAF_VALUES = 20_000_000  # leaves times classes, which is what a forest's memory goes by
MOST_LEAVES = 10_000  # of one tree

Fit = Callable[[Floats, Indices, int], Predictor]  # from rows, classes and a seed


def _most_leaves(classes: Indices, trees: int) -> int:
    return min(MOST_LEAVES, LEAF_VALUES // trees // (int(classes.max()) + 1))


def forest(rows: Floats, classes: Indices, seed: int, trees: int = TREES) -> Forest:
    leaves = _most_leaves(classes, trees)
    fitted = RandomForestClassifier(trees, max_leaf_nodes=leaves, random_state=seed)
    return Forest(Trees.of(fitted.fit(rows, classes)))


def tree(rows: Floats, classes: Indices, seed: int) -> Forest:
    fitted = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=_most_leaves(classes, 1), random_state=seed
    )
    return Forest(Trees.of([fitted.fit(rows, classes)]))


def boosted(rows: Floats, classes: Indices, seed: int) -> Boosted:
    fitted = GradientBoostingClassifier(init="zero", random_state=seed).fit(rows, classes)
    return Boosted(list(map(Trees.of, fitted.estimators_.T)), fitted.learning_rate)


def bayes(rows: Floats, classes: Indices, _seed: int) -> Bayes:
    fitted = GaussianNB().fit(rows, classes)
    # A floor, or a feature that never varies in one class would outweigh all the others.
    variances = fitted.var_.astype(float) + 0.01 * rows.var(axis=0) + 1e-9
    weights = np.hstack([fitted.theta_ / variances, -0.5 / variances]).T
    constants = (fitted.theta_**2 / variances + np.log(variances)).sum(axis=1)
    return Bayes(Linear(weights, np.log(fitted.class_prior_) - constants / 2))


def _own(estimator: type[Classifier]) -> Fit:
    return lambda rows, classes, seed: estimator(random_state=seed).fit(rows, classes).predictor_


FITS: dict[str, Fit] = {
    "forest": forest,
    "stack": _own(StackedEnsemble),
    "boosted": boosted,
    "bayes": bayes,
    "svm": _own(SampledSVM),
    "tree": tree,
}
