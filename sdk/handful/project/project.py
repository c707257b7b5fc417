"""A folder of images, and a person's decisions about them."""

import os
import random
from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

from handful.classifier import Classifier
from handful.core.errors import TaskError
from handful.core.wording import some
from handful.inputs import Label, Source, Text
from handful.inputs.paths import as_path
from handful.model import Model
from handful.pipeline.search import Matches, QueryLike, checked_count
from handful.project.catalog import Image, Images
from handful.project.decisions import Spellings
from handful.project.describing import describe
from handful.project.estimate import Estimate, pack_pool
from handful.project.exporting import classifier_of, collect, export, own_labels
from handful.project.formats import FORMATS, ExportRow
from handful.project.importing import Imported, import_labels
from handful.project.journal import Step
from handful.project.searching import search
from handful.project.snapshot import Proposal, usable_words
from handful.project.workspace import Workspace
from handful.result import Result

PYTHON = "python"
"""The author of a step that names none."""


@dataclass(frozen=True)
class Status:
    revision: int
    total: int
    """The image files that are there."""
    embedded: int
    embedding: bool
    failure: str | None
    """What stopped the embedding."""
    labelled: int
    none: int
    counts: dict[Label, int]
    taught: list[Label]
    """The classes that the model can give. Words teach one, and so does a label whose file has gone."""
    unreadable: dict[str, str]
    left_out: dict[str, str]
    """What the folder holds besides images, such as videos."""
    missing: list[str]
    """Labelled images whose files are gone."""
    replaced: list[str]
    """Names that another picture has taken from a labelled one. That label is kept, in case its picture returns."""
    audit_open: list[str]
    """Drawn, and not labelled yet."""


class Project:
    """Label a folder from nothing. Every step is on the disk when its call returns. Threads and processes may share it.

    Args:
        path: the project's own folder, which is made if it is new.
        images: the folder to label, searched at any depth. Later it is needed only if that folder has moved.
        model: a name, a bundle's folder or a loaded model. Without it, the one that the project last used.
        background: return at once and embed in a thread. Suggestions then come from the images embedded so far.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        images: str | os.PathLike[str] | None = None,
        model: Model | str | os.PathLike[str] | None = None,
        *,
        background: bool = False,
    ) -> None:
        work = Workspace(as_path(path), None if images is None else as_path(images), model, background=background)
        self.folder, self.images, self.model = work.folder, work.catalog.images.folder, work.model
        self._work, self._journal = work, work.journal

    def __repr__(self) -> str:
        return f"<handful.Project {self.folder} of {self.images}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._work.close()

    def refresh(self) -> None:
        """Look at every file again now. An open project also notices changes by itself, a large one within seconds."""
        self._work.refresh()

    # What there is.

    @property
    def names(self) -> list[str]:
        return list(self._work.current()[0].present)

    @property
    def classes(self) -> list[Label]:
        """In the order of their first appearance, empty ones too."""
        return list(self._work.current()[1].classes)

    @property
    def labels(self) -> dict[str, Label | None]:
        """The person's own, also of files that are gone. None is "none of these"."""
        return own_labels(*self._work.current())

    @property
    def words(self) -> dict[Label, list[str]]:
        """Those of each class that has any."""
        return {label: list(texts) for label, texts in self._work.current()[1].words.items()}

    @property
    def revision(self) -> int:
        """Grows with every step and every change to the files, whoever made it."""
        self._work.current()
        return self._journal.last + self._work.catalog.scans

    def status(self) -> Status:
        revision, work = self.revision, self._work
        is_embedding = work.embedding.is_running
        images, decisions = work.current()
        labelled = images.named(decisions.labels).values()
        counts = Counter(decisions.labels[image.id] for image in labelled if image.present)
        given = {*decisions.labels.values(), *usable_words(decisions, self.model.pipeline)}
        return Status(
            revision=revision,
            total=len(images.present),
            embedded=work.embedding.count(images),
            embedding=is_embedding,
            failure=work.embedding.failure,
            labelled=counts.total(),
            none=counts[None],
            counts={label: counts[label] for label in decisions.classes},
            taught=[label for label in decisions.classes if label in given],
            unreadable=work.errors(images),
            left_out=dict(work.scanner.left_out),
            missing=[image.name for image in labelled if not image.present],
            replaced=[image.name for image in images.displaced(decisions.labels)],
            audit_open=work.open_audit(images, decisions),
        )

    def source(self, name: str) -> Source:
        """The file of one of the project's images."""
        images, _ = self._work.current()
        return images.source(_find(images, images.present, [name])[0])

    def history(self, count: int | None = None, author: str | None = None) -> list[Step]:
        """The newest first."""
        self._work.current()
        entries = (entry for entry in reversed(self._journal.entries.values()) if author in (None, entry.author))
        return [self._journal.describe(entry) for entry in islice(entries, count)]

    # Steps.

    def label(self, labels: Mapping[str, Label | None], *, author: str = PYTHON) -> Step | None:
        """Record `{name: label}` as one step. None is "none of these", and a new label makes a new class."""
        if not hasattr(labels, "items"):
            raise TaskError(f"the labels are of type {type(labels).__name__}: pass {{name: label}}")
        given = dict(labels.items())
        if self._work.has_changed(images := self._find(given)):
            images = self._find(given)
        if not (images := self._work.catalog.identify(images)):
            return None
        with self._journal.turn():
            step = self._work.write_labels("label", dict(zip(images, given.values(), strict=True)), author)
        self._work.keep_thumbnails(image.id for image in images)
        return step

    def unlabel(self, names: Iterable[str], *, author: str = PYTHON) -> Step | None:
        """Put these images back in the pile."""
        images = self._find(names)
        with self._journal.turn() as decisions:
            ids = [image.id for image in images if image.id in decisions.labels]
            return self._journal.write(author, "unlabel", images=ids) if ids else None

    def add_class(self, label: Label, text: str | Text | None = None, *, author: str = PYTHON) -> Step | None:
        """With `text`, the model can give the class before any image has it. That needs the model `accurate`."""
        if text is not None:
            return self.describe({label: text}, author=author)
        with self._journal.turn() as decisions:
            spellings = Spellings(decisions.classes)
            label = spellings.settle(label, "the new class")
            self._work.check_classes(spellings)
            return None if label in decisions.classes else self._journal.write(author, "add", labels=[label])

    def describe(self, words: Mapping[Label, str | Text | None], *, author: str = PYTHON) -> Step | None:
        """Record `{class: words}` as one step. They replace a class's earlier words, and None only drops those."""
        return describe(self._work, words, author)

    def rename_class(self, old: Label, new: Label, *, author: str = PYTHON) -> Step | None:
        with self._journal.turn() as decisions:
            old = Spellings(decisions.classes).existing(old)
            others = [label for label in decisions.classes if label != old]
            if (new := Spellings(others).settle(new, f"the class {old!r}")) in others:
                raise TaskError(f"there is a class {new!r} already: merge {old!r} into it, or choose another name")
            return None if new == old else self._journal.write(author, "rename", labels=[old, new])

    def merge_classes(self, source: Label, into: Label, *, author: str = PYTHON) -> Step | None:
        with self._journal.turn() as decisions:
            source, into = map(Spellings(decisions.classes).existing, (source, into))
            return None if source == into else self._journal.write(author, "merge", labels=[source, into])

    def remove_class(self, label: Label, *, author: str = PYTHON) -> Step:
        """Its images go back to the pile."""
        with self._journal.turn() as decisions:
            return self._journal.write(author, "remove", labels=[Spellings(decisions.classes).existing(label)])

    def import_labels(self, path: str | os.PathLike[str], *, author: str = PYTHON) -> Imported:
        """Take a person's labels from any export or data set, as one step. Later decisions in the project stay."""
        return import_labels(self._work, as_path(path), author)

    def next_undo(self, author: str = PYTHON) -> Step | None:
        self._work.current()
        entry = self._journal.last_of(author)
        return self._journal.describe(entry) if entry else None

    def undo(self, *, author: str = PYTHON, step: int | None = None) -> Step | None:
        """Take back this author's last step, or the step with this id. Returns it, or None if there is none left."""
        with self._journal.turn() as decisions:
            if step is None:
                if (last := self._journal.last_of(author)) is None:
                    return None
                step = last.id
            entry = self._journal.undoable(step)
            self._journal.write(author, "undo", step=entry.id, classes=decisions.classes)
            return replace(self._journal.describe(entry), undone=True)

    # What to label.

    def suggest(self, count: int = 10, *, skip: Iterable[str] = ()) -> list[str]:
        """The names that are most worth a label, the best first. It records nothing."""
        snapshot, skip = self._work.snapshot(whole=False), set(_names(skip))
        # Answering only the hard images of an audit would spoil it, so its images come last.
        drawn = [name for name in self._work.open_audit(snapshot.space.catalog, snapshot.decisions) if name not in skip]
        return [*snapshot.suggest(checked_count(count), skip.union(drawn)), *drawn][:count]

    def proposals(self, names: Iterable[str]) -> list[Proposal]:
        """Quick guesses to confirm. The model's labels are those of `result`, which takes longer and knows more."""
        return self._work.snapshot(whole=False).proposals([image.name for image in self._find(names)])

    def search(self, query: QueryLike, count: int = 20) -> Matches:
        """As `Model.search`, over the images that are embedded. A string may be the name of one of them."""
        return search(self._work, query, checked_count(count))

    def doubtful(self) -> list[Proposal]:
        """The person's labels that look wrong, with what the others suggest. Giving one again confirms it."""
        return list(self._work.snapshot(whole=False).doubtful())

    # When to stop.

    def audit(self, count: int = 50, *, author: str = PYTHON, seed: int | None = None) -> list[str]:
        """Names drawn at random. Label all of them, and they feed `estimate`. Those still open come back first."""
        count = checked_count(count)
        self._work.current()
        with self._journal.turn() as decisions:
            self._work.catalog.catch_up()
            images = self._work.catalog.images
            waiting = self._work.open_audit(images, decisions)
            errors = self._work.errors(images)
            pool = {n: i.id for n, i in images.present.items() if i.id not in decisions.labels and n not in errors}
            fresh = sorted(pool.keys() - waiting)
            if drawn := random.Random(seed).sample(fresh, min(len(fresh), max(0, count - len(waiting)))):
                self._journal.write(author, "audit", images=[pool[n] for n in drawn], pool=pack_pool([*pool.values()]))
        return [*waiting, *drawn][:count]

    def estimate(self) -> Estimate:
        """The accuracy of the labels in `result`, with a 95% interval."""
        return self._work.snapshot(whole=True).estimate()

    # The way out.

    def result(self) -> Result:
        """The model's labels for the images that the person has not labelled. An unreadable one has an error."""
        return self._work.snapshot(whole=True).result()

    def classifier(self) -> Classifier[Result]:
        """Of the person's labels and words, to save or to publish."""
        return classifier_of(self._work)

    def rows(self) -> list[ExportRow]:
        """The person's labels and the model's, by name: what every export writes. An open audit hides its own."""
        return list(collect(self._work, person_only=False).rows)

    def export(self, path: str | os.PathLike[str], format: str = "csv", *, person_only: bool = False) -> None:
        """Write one of `FORMATS`. It replaces nothing but an earlier export's file that nobody has edited."""
        if format not in FORMATS:
            raise TaskError(f"there is no export format {format!r}: choose one of {', '.join(FORMATS)}")
        export(self._work, as_path(path), format, person_only=person_only)

    def _find(self, names: Iterable[str]) -> list[Image]:
        images, decisions = self._work.current()
        return _find(images, ChainMap(images.present, images.named(decisions.labels)), _names(names))


def _find(images: Images, known: Mapping[str, Image], names: list[str]) -> list[Image]:
    if strangers := [repr(name) for name in names if name not in known]:
        raise TaskError(f"the project has no image {some(strangers, 3)}: a name is a path from {images.folder}")
    return [known[name] for name in names]


def _names(names: Iterable[str]) -> list[str]:
    given = [names] if isinstance(names, str) or not isinstance(names, Iterable) else names
    return [name.as_posix() if hasattr(name, "as_posix") else str(name) for name in given]
