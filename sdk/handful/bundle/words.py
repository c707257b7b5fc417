"""What lets a model read words: a text tower, and the graphs that weigh words against images.

They belong to the image network whose space the tower shares, so every model that reads its outputs has them.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from handful.bundle.catalog import SHIPPED, Bundle
from handful.bundle.manifest import TrunkSource
from handful.core.built import file_checksum
from handful.core.errors import ModelError, TaskError
from handful.core.records import Record, TrunkOutput

FORMAT_VERSION = 1
WORDS_MODEL = "accurate"
"""The shipped model that reads words."""
WORDS_FOLDER = SHIPPED / "words" / "siglip2-base-patch16-224"

MANIFEST_FILE = "words.json"
TOWER_FILE = "text.onnx"
FIT_FILE = "fit.onnx"
RECALL_FILE = "recall.onnx"
STATE, WEIGHTS = "state.", "weights."


class Tower(Record):
    weights: TrunkSource
    tokenizer: TrunkSource
    token_table: str
    """The tensor whose rows are the graph's input `tokens`. Its other inputs are tensors of the same file."""
    tokens: int
    """Every text is padded to this many."""
    output: TrunkOutput
    """The image encoder's output that lies in the same space."""


class WordsManifest(Record):
    format_version: int = FORMAT_VERSION
    tower: Tower
    reads: tuple[TrunkOutput, ...]
    """The image encoder's outputs that the `fit` and `recall` graphs read, in order."""
    files: dict[str, str]
    """The SHA-256 of each other file."""


@dataclass(frozen=True)
class WordsBundle:
    folder: Path
    manifest: WordsManifest

    def file(self, name: str) -> Path:
        """Checked against its checksum."""
        if file_checksum(path := self.folder / name) != self.manifest.files.get(name):
            raise ModelError(f"{path} does not match its checksum: install handful again")
        return path

    def suits(self, outputs: Sequence[TrunkOutput]) -> bool:
        return {(each.name, each.width) for each in outputs} >= {
            (each.name, each.width) for each in self.manifest.reads
        }


def reads_words(bundle: Bundle) -> bool:
    """From its manifest alone."""
    manifest = bundle.manifest
    outputs = manifest.trunk.outputs if manifest.trunk and manifest.head.kind == "sets" else ()
    read = [output for output in outputs if output.name in manifest.head.reads or not manifest.head.reads]
    return bool(read) and shipped_words().suits(read)


@cache
def shipped_words() -> WordsBundle:
    return read_words(WORDS_FOLDER)


def read_words(folder: Path) -> WordsBundle:
    try:
        fields = json.loads((folder / MANIFEST_FILE).read_bytes())
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise ModelError(
                f"{folder} is of format version {version}, and this handful reads up to {FORMAT_VERSION}:"
                " upgrade handful"
            )
        return WordsBundle(folder, WordsManifest.model_validate(fields))
    except (OSError, ValidationError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{folder / MANIFEST_FILE} cannot be read: install handful again") from error


def reads_no_words(model: str) -> TaskError:
    return TaskError(f"the model {model} reads no words: use the model {WORDS_MODEL}, or give example images alone")
