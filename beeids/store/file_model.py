"""The file that `beeids files train` writes."""

from beeids.learn.files.model import FileModel
from beeids.store.versioned import Versioned

FILE_MODELS = Versioned(FileModel, "files")
