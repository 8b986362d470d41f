"""A stack for each family of files, which speaks only of the types that it was taught."""

from __future__ import annotations

from dataclasses import dataclass

from beeids.events.files import Verdict
from beeids.learn.files.samples import Sample, family_of
from beeids.learn.tabular import TableModel

COLUMN = "tokens"


@dataclass(frozen=True, eq=False)
class FileModel:
    stacks: dict[str, TableModel]  # by family
    types: list[str]
    harmless: list[str]  # classes

    def __post_init__(self) -> None:
        columns = (c for stack in self.stacks.values() for c in stack.inputs.preparation.columns)
        sound = all((column.name, column.kind) == (COLUMN, "text") for column in columns)
        if not (sound and self.stacks.keys() == set(map(family_of, self.types))):
            raise ValueError("the stacks do not fit the types")

    def verdict(self, sample: Sample) -> Verdict:
        if sample.type not in self.types:
            return Verdict(type=sample.type, reason=f"the model has learned no {sample.type} files")
        stack, row = self.stacks[family_of(sample.type)], {COLUMN: [sample.tokens]}
        if not stack.inputs.encode(row).any():
            return Verdict(type=sample.type, reason="the model knows none of its tokens")
        (shares,) = stack.probabilities(row)
        label = stack.classes[shares.argmax()]
        # A stack that knows only families of malware must name one, whatever the file is.
        harmful = label not in self.harmless and any(c in self.harmless for c in stack.classes)
        return Verdict(label, round(float(shares.max()), 3), harmful, sample.type)
