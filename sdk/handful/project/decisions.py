"""What a person's steps add up to. Any sequence of steps has a meaning, so any step can be left out of it."""

from dataclasses import dataclass, field
from typing import Any

from handful.core.errors import TaskError
from handful.inputs import Label
from handful.inputs.class_names import class_key
from handful.inputs.labels import checked_label
from handful.inputs.support import NONE_OF_THESE


@dataclass
class Decisions:
    classes: list[Label] = field(default_factory=list)
    labels: dict[int, Label | None] = field(default_factory=dict)
    """By image id. None is "none of these"."""
    words: dict[Label, tuple[str, ...]] = field(default_factory=dict)
    """Of the classes that have any. A merged class has those of both."""
    confirmed: set[int] = field(default_factory=set)
    """The images that were given the label that they already had."""
    originals: dict[int, int] = field(default_factory=dict)
    """For each image that a label was carried to or from, the first version of its picture."""
    audits: list[dict[str, Any]] = field(default_factory=list)
    """Each has the `images` that it drew, its packed `pool`, and the ids that the pool is `without` by now."""

    def copy(self) -> "Decisions":
        return Decisions(**{name: value.copy() for name, value in vars(self).items()})

    def apply(self, action: str, details: dict[str, Any]) -> None:
        if action in ("import", "carry"):
            given = {image for image in details["images"] if image not in self.labels}
            self.audits = [part for audit in self.audits for part in self._without(audit, given)]
        match action:
            case "audit":
                self.audits.append(details | {"without": []})
            case "label" | "import":
                self._add(details["labels"])
                for image, label in zip(details["images"], details["labels"], strict=True):
                    is_repeat = image in self.labels and self.labels[image] == label
                    (self.confirmed.add if is_repeat else self.confirmed.discard)(image)
                    self.labels[image] = label
            case "unlabel":
                for image in details["images"]:
                    self.labels.pop(image, None)
            case "carry":
                self._carry(details["origins"], details["images"], details["gone"])
            case "undo":
                self._keep_order(details.get("classes", []))
            case "add":
                self._add(details["labels"])
            case "describe":
                self._add(details["labels"])
                for label, text in zip(details["labels"], details["texts"], strict=True):
                    self.words.pop(label, None)
                    if text is not None:
                        self.words[label] = (text,)
            case "rename" | "merge":
                self._move(*details["labels"])
            case "remove":
                (removed,) = details["labels"]
                self.classes = [label for label in self.classes if label != removed]
                self.labels = {image: label for image, label in self.labels.items() if label != removed}
                self.words.pop(removed, None)

    def _without(self, audit: dict[str, Any], given: set[int]) -> list[dict[str, Any]]:
        """These labels are not blind answers. So the open part of the audit goes on as a draw from the other images."""
        if given.isdisjoint(audit["images"]):
            return [audit]
        answered = [image for image in audit["images"] if image in self.labels]
        waiting = [image for image in audit["images"] if image not in self.labels and image not in given]
        without = [*audit["without"], *answered, *given]
        return [audit | {"images": answered}, audit | {"images": waiting, "without": without}]

    def _add(self, labels: list[Label | None]) -> None:
        self.classes = [label for label in dict.fromkeys([*self.classes, *labels]) if label is not None]

    def _carry(self, origins: list[int], images: list[int], gone: list[int]) -> None:
        for origin, image in zip(origins, images, strict=True):
            self.originals[image] = self.originals.setdefault(origin, origin)
            if origin in self.labels:
                self.labels[image] = self.labels[origin]
            if origin in self.confirmed:
                self.confirmed.add(image)
        for origin in gone:
            self.labels.pop(origin, None)

    def _keep_order(self, order: list[Label]) -> None:
        """Leaving out an early step changes which class comes first, and people know classes by their place."""
        kept = [label for label in order if label in self.classes]
        in_order = iter(kept)
        self.classes = [next(in_order) if label in kept else label for label in self.classes]

    def _move(self, old: Label, new: Label) -> None:
        if old not in self.classes:
            return
        if new in self.classes:
            self.classes.remove(old)
        else:
            self.classes[self.classes.index(old)] = new
        if old in self.words:
            moved = self.words.pop(old)
            self.words[new] = (*self.words.get(new, ()), *moved)
        self.labels.update({image: new for image, label in self.labels.items() if label == old})


class Spellings:
    """Gives each label the spelling of its class, so that names that nobody could tell apart are one class."""

    def __init__(self, classes: list[Label]) -> None:
        self.classes = {class_key(str(label)): label for label in classes}

    def has(self, label: Label | None) -> bool:
        return class_key(str(label)) in self.classes

    def existing(self, given: object) -> Label:
        if (label := self.classes.get(class_key(str(given)))) is None:
            raise TaskError(f"the project has no class {given!r}: it may have been renamed, merged or removed")
        return label

    def settle(self, given: object, subject: Any) -> Label:
        """The class that `given` names, which may be a new one."""
        label = checked_label(given, subject)
        if label == NONE_OF_THESE:
            raise TaskError(f'{label!r} is how handful stores "none of these": give {subject} another name, or None')
        if isinstance(label, bool):  # True equals 1, so both could not be classes.
            label = int(label)
        known = self.classes.setdefault(class_key(str(label)), label)
        if isinstance(known, str) != isinstance(label, str):
            raise TaskError(f"the labels {known!r} and {label!r} read the same as text: use one of them")
        return known
