"""A number for each class, which gives it its digit, colour and address on the page."""

import itertools
import threading

from handful.inputs import Label


class Slots:
    """A class keeps its slot when it is renamed and when others come or go. A new one takes the first that is free."""

    def __init__(self) -> None:
        self._slots: dict[Label, int] = {}
        self._ever: dict[Label, int] = {}  # Also of the classes that are gone, since an undo may bring them back.
        self._lock = threading.Lock()

    def of(self, classes: list[Label]) -> dict[Label, int]:
        with self._lock:
            slots = {label: self._slots[label] for label in classes if label in self._slots}
            if len(classes) == len(self._slots):  # A renamed class stands where it stood.
                pairs = zip(self._slots.items(), classes, strict=True)
                slots |= {new: slot for (old, slot), new in pairs if old not in slots and new not in slots}
            for label in classes:
                if label not in slots and label in self._ever and self._ever[label] not in slots.values():
                    slots[label] = self._ever[label]
            taken = set(slots.values())
            free = (slot for slot in itertools.count() if slot not in taken)
            self._slots = {label: slots[label] if label in slots else next(free) for label in classes}
            self._ever |= self._slots
            return self._slots
