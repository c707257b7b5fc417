"""What the classes were called and which labels each picture has had, by which an old export is recognised."""

from collections import defaultdict

from handful.inputs import Label
from handful.inputs.class_names import class_key
from handful.project.decisions import Spellings
from handful.project.journal import StepJournal


class History:
    def __init__(self, journal: StepJournal) -> None:
        self.classes: list[Label] = []
        """Every name that a class has had."""
        self._today = Spellings(journal.decisions.classes).classes
        self._originals = journal.decisions.originals
        self._holders: dict[str | None, set[int]] = defaultdict(set)
        self._successors: dict[str | None, Label] = {}
        self._corrections: set[tuple[int, str | None, str | None]] = set()
        latest: dict[int, str | None] = {}
        standing = {entry.id for entry in journal.standing()}
        for entry in list(journal.entries.values()):
            labels = entry.details.get("labels", [])
            self.classes += [label for label in dict.fromkeys(labels) if label is not None]
            # An export may be from before an undo. But an import that was undone may be tried again.
            if entry.action == "label" or (entry.action == "import" and entry.id in standing):
                for image, label in zip(entry.details["images"], labels, strict=True):
                    self._holders[_key(label)].add(picture := self._originals.get(image, image))
                    if entry.action == "import":
                        self._corrections.add((picture, latest.get(picture), _key(label)))
                    latest[picture] = _key(label)
            elif entry.action in ("rename", "merge"):
                old, new = labels
                self._holders[_key(new)] |= self._holders[_key(old)]
                if entry.id in standing:
                    self._successors = {key: new if to == old else to for key, to in self._successors.items()}
                    self._successors[_key(old)] = new

    def has_had(self, image: int, label: Label | None) -> bool:
        return self._originals.get(image, image) in self._holders[_key(label)]

    def has_imported(self, image: int, old: Label | None, new: Label | None) -> bool:
        """Whether an import has made this very change. `old` is None for a picture that had no label."""
        return (self._originals.get(image, image), _key(old), _key(new)) in self._corrections

    def name_today(self, label: Label | None) -> Label | None:
        """The class that this label stands for, which may have been renamed or merged, or may be an integer."""
        if label is None:
            return None
        if class_key(str(label)) not in self._today:
            label = self._successors.get(_key(label), label)
        return self._today.get(class_key(str(label)), label)


def _key(label: Label | None) -> str | None:
    return None if label is None else class_key(str(label))
