"""Names the kind of an attack from a source's counts of wrong acts, by streaming LDA."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from beeids.features.vector import FEATURES, PLACES, Vector, coarsen, vector_of
from beeids.learn.arrays import Floats
from beeids.learn.slda import Discriminant, Statistics
from beeids.swarm.founders import HOSTILE, ORDINARY, Examples

_COUNTS = [feature.name for feature in FEATURES if feature.measure is None]
_LESSON_WEIGHT = 1e-3  # beside a whole site's 1


@dataclass(frozen=True)
class Kinds:
    features: list[str]
    statistics: Statistics

    def __post_init__(self) -> None:
        fits = self.statistics.means.shape[1] == 2 * len(self.features)
        if not (fits and PLACES.keys() >= set(self.features)):
            raise ValueError("the statistics are not of these features")


class Lesson(NamedTuple):
    """What an administrator has called one attack."""

    kind: str
    counts: Mapping[str, int]


def is_kind(name: str) -> bool:
    """Whether a name is fit to stand in an alert."""
    return bool(re.fullmatch(r"[a-z][a-z0-9_-]{0,29}", name)) and name not in (HOSTILE, ORDINARY)


def learn_kinds(sites: Sequence[Examples]) -> Kinds:
    """Each site is a batch. They count alike, and the root keeps a botnet from being all of one."""
    batches = []
    for kinds in filter(None, (site.kinds for site in sites)):
        names, vectors = zip(*kinds, strict=True)
        weights = np.sqrt(list(kinds.values()))
        batches.append(Statistics.of(_rows(vectors, _COUNTS), names, weights / weights.sum()))
    return Kinds(_COUNTS, reduce(add, batches))


class Namer:
    def __init__(self, kinds: Kinds, lessons: Sequence[Lesson] = ()) -> None:
        self._features, statistics = kinds.features, kinds.statistics
        if lessons:
            # Each is a class of its own, since one more example would not move a kind's mean.
            latest = {coarsen(vector_of(lesson.counts)): lesson.kind for lesson in lessons}
            classes = [f"{kind}\t{number}" for number, kind in enumerate(latest.values())]
            statistics += Statistics.of(_rows([*latest], self._features), classes, _LESSON_WEIGHT)
        self._discriminant = Discriminant(statistics)

    def name(self, vector: Vector) -> str:
        scores = self._discriminant.scores(_rows([coarsen(vector)], self._features))
        return self._discriminant.classes[scores.argmax()].partition("\t")[0]


def _rows(vectors: Sequence[Vector], features: list[str]) -> Floats:
    """Whether each act was done at all says most, and how often says the rest."""
    counts = np.array(vectors)[:, [PLACES[name] for name in features]]
    return np.concatenate([counts > 0, np.log1p(counts)], axis=1)
