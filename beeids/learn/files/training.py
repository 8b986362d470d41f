"""Learns a FileModel from samples, and tries it on those that it has not seen."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from beeids.errors import BeeidsError
from beeids.events.files import NO_VERDICT
from beeids.learn import tabular
from beeids.learn.files.model import COLUMN, FileModel
from beeids.learn.files.samples import Sample, family_of
from beeids.learn.measures import Tally

FOLDS = 5
FEWEST = FOLDS  # files of one class in a family, so that each fold has one
MOST_CROSS_VALIDATED = 2_000  # a fifth of more files than this is test enough


class Example(NamedTuple):
    label: str
    sample: Sample


class Trial(NamedTuple):
    """One family's files, as judged by stacks that were not trained on them."""

    family: str
    files: int
    tally: Tally


def usable(examples: Iterable[Example], left_out: Counter[str]) -> list[Example]:
    """Return what can be learned from, in an order of its own, and count the rest by reason."""
    labels_of = defaultdict(list)
    for label, sample in examples:
        labels_of[sample].append(label)
    kept = []
    for sample, labels in labels_of.items():
        if len(set(labels)) > 1:
            left_out["a file of another class has the same tokens"] += len(labels)
        else:  # a copy on each side of a fold would flatter the trial
            kept.append(Example(labels[0], sample))
            left_out["another file of its class has the same tokens"] += len(labels) - 1
    while reasons := _too_few(kept):
        left_out.update(reasons.values())
        kept = [example for example in kept if example not in reasons]
    return sorted(kept)


def _too_few(examples: list[Example]) -> dict[Example, str]:
    """If one class alone has shell scripts, a model would put every shell script in it."""
    sizes = Counter((label, family_of(sample.type)) for label, sample in examples)
    classes = Counter(type_ for _, type_ in {(label, sample.type) for label, sample in examples})
    reasons = {}
    for example in examples:
        label, (type_, _) = example
        if classes[type_] < 2:
            reasons[example] = f"only {label} has {type_} files to learn from"
        elif sizes[label, family_of(type_)] < FEWEST:
            reasons[example] = f"{label} has fewer than {FEWEST} {family_of(type_)} files"
    return reasons


def learn(
    examples: Sequence[Example], harmless: Sequence[str], seed: int
) -> tuple[FileModel, list[Trial]]:
    if not examples:
        raise BeeidsError(
            f"There is too little to learn from. Give at least two classes {FEWEST} different "
            "files each of one type: scripts in one language, PE files or ELF files."
        )
    families = _by_family(examples)
    trials = [_trial(family, members, seed) for family, members in families.items()]
    return _fit(examples, harmless, seed), trials


def _by_family(examples: Sequence[Example]) -> dict[str, list[Example]]:
    families = defaultdict(list)
    for example in examples:
        families[family_of(example.sample.type)].append(example)
    return dict(sorted(families.items()))


def _fit(examples: Sequence[Example], harmless: Sequence[str], seed: int) -> FileModel:
    stacks = {}
    for family, members in _by_family(examples).items():
        labels, texts = [m.label for m in members], _telling([m.sample.tokens for m in members])
        stacks[family] = tabular.fit({COLUMN: texts}, labels, "stack", seed=seed, texts=[COLUMN])
    return FileModel(stacks, sorted({sample.type for _, sample in examples}), sorted(harmless))


def _telling(texts: list[str]) -> list[str]:
    """Drop what is alike in every file. Its TF-IDF is only the file's length, which misleads."""
    alike = set(Counter(texts[0].split()).items())
    for text in texts:
        if not alike:
            return texts
        alike &= Counter(text.split()).items()
    dull = dict(alike)
    return [" ".join(token for token in text.split() if token not in dull) for text in texts]


def _trial(family: str, examples: list[Example], seed: int) -> Trial:
    shuffled = random.Random(seed).sample(examples, len(examples))
    dealt = sorted(shuffled, key=lambda example: example.label)  # so each fold has every class
    trial = Trial(family, len(dealt), Counter())
    for fold in range(FOLDS if len(dealt) <= MOST_CROSS_VALIDATED else 1):
        model = _fit([e for place, e in enumerate(dealt) if place % FOLDS != fold], [], seed)
        for label, sample in dealt[fold::FOLDS]:
            trial.tally[label, model.verdict(sample).label or NO_VERDICT] += 1
    return trial
