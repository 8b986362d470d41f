"""Files of models learned from labels: JSON with a format version, checked as it is read."""

import os
import re
from pathlib import Path
from typing import BinaryIO, Generic, Literal, TypeVar

from pydantic import TypeAdapter, ValidationError, create_model

from beeids.errors import BeeidsError

LARGEST_BYTES = 256 * 1024 * 1024
MOST_VALUES = 20_000_000  # memory goes by these more than by bytes

Stored = TypeVar("Stored")


class Versioned(Generic[Stored]):
    def __init__(self, stored: type[Stored], name: str) -> None:
        """`name` is that of the command that trains such models: `table` or `files`."""
        self._key, self._command = f"beeids_{name}_format", f"`beeids {name} train`"
        self._json = TypeAdapter(stored)
        self._reader = create_model(name, **{self._key: (Literal[1], ...), "model": (stored, ...)})  # type: ignore[call-overload]

    def load(self, path: Path) -> Stored:
        again = f"Make one with {self._command}."
        try:
            with opened(path) as file:
                if os.fstat(file.fileno()).st_size > LARGEST_BYTES:
                    raise BeeidsError(f"{path} is too large to be a model. {again}")
                text = file.read()
        except FileNotFoundError:
            raise BeeidsError(f"There is no model at {path}. {again}") from None
        except OSError as error:
            raise BeeidsError(
                f"Cannot read the model {path}: {error.strerror}. Run as a user who may read it."
            ) from None
        if re.match(rf'\{{\s*"{self._key}"\s*:\s*(?:[2-9]|[1-9]\d)'.encode(), text):
            raise BeeidsError(f"The model {path} is from a later beeids. Upgrade, or train again.")
        if _is_too_large(text):
            raise BeeidsError(f"{path} is too large to be a model. {again}")
        try:
            model: Stored = self._reader.model_validate_json(text).model
        except ValidationError:
            raise BeeidsError(f"{path} is damaged or is no model of this kind. {again}") from None
        return model

    def save(self, model: Stored, path: Path) -> None:
        opening = f'{{"{self._key}"'.encode()
        text = b'%b:1,"model":%b}' % (opening, self._json.dump_json(model))
        if _is_too_large(text):
            raise BeeidsError("The model is too large to be read again. Train on fewer rows.")
        write_model(path, text, opening)


def _is_too_large(text: bytes) -> bool:
    # A list or an object takes several times the memory of a number.
    values = text.count(b",") + 4 * sum(map(text.count, b"[{:"))
    return len(text) > LARGEST_BYTES or values > MOST_VALUES


def opened(path: Path) -> BinaryIO:
    """Open a regular file. A pipe or a device might never end, or never begin."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise BeeidsError(f"{path} is not a regular file. Name a model file with --model.")
    return path.open("rb")


def write_model(path: Path, text: bytes, opening: bytes) -> None:
    """Replace in one step a file that starts with `opening`, so that a failure loses nothing."""
    draft = path.parent / f".{path.name}.{os.getpid()}"
    try:
        _refuse_to_replace_another_file(path, opening)
        path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
        try:
            # It quotes what it learned from, so it is not for every local user to read.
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


def _refuse_to_replace_another_file(path: Path, opening: bytes) -> None:
    if path.exists():
        with opened(path) as file:
            if not opening.startswith(file.read(len(opening)).strip(b"\0")):
                raise BeeidsError(
                    f"{path} is not a model of this kind, so it is left alone. Remove it, or "
                    "choose another place with --model."
                )
