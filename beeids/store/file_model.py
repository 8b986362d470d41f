"""The file that `beeids files train` writes."""

from beeids.learn.files.model import FileModel
from beeids.store.versioned import LEARNED_FROM_LABELS, Versioned

FILE_MODELS = Versioned(FileModel, "files", "files train", LEARNED_FROM_LABELS)
