"""The model file: JSON with a format version."""

import os
import re
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaValidator

from beeids.errors import BeeidsError
from beeids.features.vector import PLACES
from beeids.model import Model
from beeids.swarm.detectors import Swarm

LARGEST_BYTES = 64 * 1024 * 1024
MOST_VALUES = 2_000_000  # memory goes by these more than by bytes
MOST_DETECTORS = 2_000
LARGEST_NUMBER = 2**33  # as a time, in the year 2242

_OPENING = b'{"beeids_model_format"'
_LATER_FORMAT = re.compile(rb'\{\s*"beeids_model_format"\s*:\s*(?:[2-9]|[1-9]\d)')
_RULES: dict[str, dict[str, object]] = {
    "int": {"ge": 0, "le": LARGEST_NUMBER},
    "float": {"ge": 0, "le": LARGEST_NUMBER, "allow_inf_nan": False},
    # A list of every fault in a crafted file would take gigabytes.
    **{kind: {"fail_fast": True} for kind in ("list", "tuple", "frozenset", "dict")},
}


@dataclass(frozen=True)
class _ModelFile:
    beeids_model_format: Literal[1]
    model: Model


def _with_rules(schema: Any) -> Any:
    """Apply _RULES throughout a pydantic schema, so that no field of a model can lack them."""
    if isinstance(schema, list):
        return list(map(_with_rules, schema))
    if isinstance(schema, dict):
        rules = _RULES.get(str(schema.get("type")), {})
        return {key: _with_rules(part) for key, part in schema.items()} | rules
    return schema


_JSON = TypeAdapter(_ModelFile)
_VALIDATOR = SchemaValidator(_with_rules(_JSON.core_schema))


def load_model(path: Path) -> Model:
    try:
        with _opened(path) as file:
            text = file.read(min(os.fstat(file.fileno()).st_size, LARGEST_BYTES + 1))
    except FileNotFoundError:
        raise BeeidsError(f"There is no model at {path}. Make one with `beeids train`.") from None
    except OSError as error:
        raise BeeidsError(
            f"Cannot read the model {path}: {error.strerror}. Run as a user who may read it."
        ) from None
    if _LATER_FORMAT.match(text):
        raise BeeidsError(
            f"The model {path} is from a later beeids. Upgrade, or run `beeids train` again."
        )
    if _is_too_large(text):
        raise BeeidsError(f"{path} is too large to be a model. Make a new one with `beeids train`.")
    try:
        model: Model = _VALIDATOR.validate_json(text).model
    except ValidationError:
        raise _damaged(path) from None
    if not (
        _are_sound([*model.swarms, model.guards])
        and _are_sound([*model.first_swarms, model.first_guards])
        and sum(1 + len(shares) for shares in model.convergence) <= MOST_DETECTORS
    ):
        raise _damaged(path)
    return model


def _opened(path: Path) -> BinaryIO:
    """Open a regular file. A pipe or a device might never end, or never begin."""
    if stat.S_IFMT(path.stat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
        raise BeeidsError(f"{path} is not a regular file. Name a model file with --model.")
    return path.open("rb")


def _is_too_large(text: bytes) -> bool:
    return len(text) > LARGEST_BYTES or sum(map(text.count, b",:[{")) > MOST_VALUES


def _are_sound(swarms: list[Swarm]) -> bool:
    detectors = [detector for swarm in swarms for detector in swarm]
    return max(len(swarms), len(detectors)) <= MOST_DETECTORS and all(
        detector and detector.keys() <= PLACES.keys() and min(detector.values()) > 0
        for detector in detectors
    )


def _damaged(path: Path) -> BeeidsError:
    return BeeidsError(f"{path} is damaged or is not a model. Make a new one with `beeids train`.")


def save_model(model: Model, path: Path) -> None:
    """Replace the file in one step, so that a failure leaves the old model in place."""
    text = _JSON.dump_json(_ModelFile(1, model))
    if _is_too_large(text):
        raise BeeidsError("The model is too large to be read again. Train on fewer sites' logs.")
    draft = path.parent / f".{path.name}.{os.getpid()}"
    try:
        _refuse_to_replace_another_file(path)
        path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
        try:
            # It names the site's routes, so it is not for every local user to read.
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o640)) as file:
                if os.geteuid() == 0:
                    # Root trains for the service, which owns the folder.
                    folder = path.parent.stat()
                    os.fchown(file.fileno(), folder.st_uid, folder.st_gid)
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise BeeidsError(
            f"Cannot write the model {path}: {error.strerror}. Choose another place with --model."
        ) from None


def _refuse_to_replace_another_file(path: Path) -> None:
    if path.exists():
        with _opened(path) as file:
            if not _OPENING.startswith(file.read(len(_OPENING)).strip(b"\0")):
                raise BeeidsError(
                    f"{path} is not a model, so it is left alone. Remove it, or choose another "
                    "place with --model."
                )
