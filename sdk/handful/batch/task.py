"""One task of a batch: as it was written, and as images and labels."""

import hashlib
import json
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from handful.core.errors import ImageError, TaskError
from handful.core.settings import Settings
from handful.inputs import Label, Source, Support, read_support, read_targets
from handful.inputs.class_names import class_key
from handful.inputs.columns import IMAGE_COLUMNS, LABEL_COLUMNS
from handful.inputs.folders import Keep, list_folder
from handful.inputs.paths import is_folder
from handful.inputs.readers import KEPT_BY_COMMANDS, list_targets
from handful.inputs.saved_features import holds_features, list_features
from handful.inputs.source import SUPPORT, TARGET
from handful.inputs.table import read_table, resolve_path
from handful.inputs.text import Text, TextSource
from handful.wire.published import Reference


@dataclass(frozen=True)
class Contents:
    """A task whose images are listed, and not yet decoded."""

    support: Support | Reference
    targets: list[Source]
    truth: dict[str, str]
    """True labels by target name."""
    unmatched_truth: list[str]
    """Names that were given a true label and are no target's."""

    @property
    def has_words(self) -> bool:
        return isinstance(self.support, Support) and self.support.has_words

    def fingerprint(self) -> str:
        """A hash of the images, their names and their labels. It survives copying the files elsewhere."""
        support: object = str(self.support)  # A published version never changes.
        if isinstance(self.support, Support):
            pairs = zip(self.support.sources, self.support.labels, strict=True)
            support = [(source.name, str(label), _digest(source)) for source, label in pairs]
        targets = [(source.name, self.truth.get(source.name), _digest_if_readable(source)) for source in self.targets]
        inputs = json.dumps([support, targets, self.unmatched_truth])
        return hashlib.sha256(inputs.encode()).hexdigest()[:32]


@dataclass
class Task:
    """Plain text, so that a task is cheap to skip or to send to another machine. Paths start from `folder`."""

    id: str
    place: str
    """Where it is written, for messages."""
    folder: Path
    support: str | list[tuple[str | Text, str]] | Reference = field(default_factory=list)
    """One path, (path or words, label) pairs, or a version on the server."""
    target: str | list[str] = field(default_factory=list)
    truth: str | list[tuple[str, str]] = field(default_factory=list)
    """The path of a table, or (target name, label) pairs."""
    fault: str | None = None
    """Why it could not be read. It becomes an error record."""
    classes: Sequence[str] = ()
    """Of a support that is on the server."""

    def read(self, settings: Settings) -> Contents:
        if self.fault:
            raise TaskError(self.fault)
        support: Support | Reference
        if isinstance(self.support, Reference):
            support = self.support
        elif isinstance(self.support, str):
            support = read_support(resolve_path(self.support, self.folder), settings)
        else:
            pairs = ((source, label) for path, label in self.support for source in self._sources(path, SUPPORT))
            support = Support.from_pairs(pairs, settings)
        if isinstance(self.target, str):
            targets = list_targets(resolve_path(self.target, self.folder), settings, KEPT_BY_COMMANDS)
        else:
            targets = read_targets([source for path in self.target for source in self._sources(path, TARGET)], settings)
        classes = support.classes if isinstance(support, Support) else self.classes
        return Contents(support, targets, *self._match_truth(classes, targets))

    def _sources(self, written: str | Text, role: str) -> list[Source]:
        """An image or a folder of them, named as written so that the output joins with the user's own table."""
        if isinstance(written, Text):
            return [TextSource.of(written)]
        name, path = _as_name(written), resolve_path(written, self.folder)
        if holds_features(path):
            return list_features(path, role).images
        if not is_folder(path):
            return [Source(name, path, role)]
        if not (images := list_folder(path, role, KEPT_BY_COMMANDS if role == TARGET else Keep.NOTHING).images):
            raise TaskError(f"the folder {path} holds no images: add some, or leave it out")
        return [replace(image, name=_as_name(f"{name}/{image.name}")) for image in images]

    def _match_truth(self, labels: Sequence[Label], targets: list[Source]) -> tuple[dict[str, str], list[str]]:
        pairs = self.truth
        if isinstance(pairs, str):
            rows = read_table(resolve_path(pairs, self.folder), [IMAGE_COLUMNS, LABEL_COLUMNS])
            pairs = [(image, label) for image, label in (row.cells.values() for row in rows) if label]
        if not pairs:
            return {}, []
        names = self._aliases([target.name for target in targets])
        classes = _unambiguous({str(label): _folded(str(label)) for label in labels})
        truth: dict[str, str] = {}
        unmatched = []
        for written, typed_label in pairs:
            label = classes.get(_folded(typed_label), typed_label)
            if (name := names.get(written) or names.get(_folded(_as_name(written)))) is None:
                unmatched.append(written)
            elif truth.setdefault(name, label) != label:
                raise TaskError(f"{self.place}: {name} has two true labels, {truth[name]!r} and {label!r}; keep one")
        return truth, unmatched

    def _aliases(self, names: list[str]) -> dict[str, str]:
        """A target goes by its name, by its path, and by its file name if no other target has that."""
        folded = {name: _folded(name) for name in names}
        aliases = _unambiguous({name: path.rpartition("/")[2] for name, path in folded.items()})
        if isinstance(self.target, str):
            folder = _folded(_as_name(self.target))
            aliases |= _unambiguous({name: f"{folder}/{path}" for name, path in folded.items()})
        return aliases | _unambiguous(folded) | {name: name for name in names}


def _as_name(path: str) -> str:
    return str(PurePosixPath(path.replace("\\", "/")))


def _folded(text: str) -> str:
    """Blind to letter case and spacing, and to how an accent is encoded: macOS and keyboards differ in that."""
    return unicodedata.normalize("NFKC", class_key(text)).casefold()


def _unambiguous(aliases: dict[str, str]) -> dict[str, str]:
    """From {original: alias} to {alias: original}, without the aliases that several share."""
    uses = Counter(aliases.values())
    return {alias: original for original, alias in aliases.items() if uses[alias] == 1}


def _digest(source: Source) -> str:
    is_bare = source.content is None and not isinstance(source, TextSource)
    return (source.features if is_bare and source.features else source).digest().hex()


def _digest_if_readable(source: Source) -> str | None:
    with suppress(ImageError):
        return _digest(source)
    return None
