"""What the page shows at one place. static/ui/workbench.js describes an item, and static/ui/places.js a group."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from pydantic import BaseModel, Field

from handful.inputs import Label
from handful.project import Project, Status
from handful.result import Prediction
from handful_serving.labelling.actions import sentence
from handful_serving.labelling.verdict import Verdict, Verdicts

Json = dict[str, Any]

CARDS_AT_A_TIME = 48
UNKNOWN_ABOVE = 0.5
LISTS = ("all", "none", "doubtful", "unreadable")


class Request(BaseModel):
    place: str = "next"
    shown: dict[str, int] = {}
    """How many cards each group shows, if more than at first."""
    seen: dict[str, list[str]] = {}
    """The cards that each group has on screen. They keep their order, so the person does not lose their place."""
    screenful: int = Field(default=24, ge=1, le=200)
    keep: list[str] | None = None
    """The screenful in hand. Without it, a new one is dealt."""
    skip: list[str] = []


def pulse(status: Status, verdict: Verdict) -> str:
    """Changes whenever a view would."""
    return f"{status.revision} {status.embedded} {len(status.unreadable)} {status.embedding} {verdict.revision}"


def person_item(name: str, label: Label | None) -> Json:
    return _item(name, source="person", label=None if label is None else str(label))


def _item(name: str, **fields: object) -> Json:
    return {"key": name, "name": name, "source": None} | fields


class ClassIds:
    """A number for each class, so that it keeps its colour and address when it is renamed or another one goes."""

    def __init__(self) -> None:
        self._ids: dict[Label, int] = {}
        self._last: list[Label] = []
        self._fresh = itertools.count()
        self._lock = threading.Lock()

    def of(self, classes: list[Label]) -> dict[Label, int]:
        with self._lock:
            if len(classes) == len(self._last):
                renamed = [(old, new) for old, new in zip(self._last, classes, strict=True) if old not in classes]
                self._ids |= {new: self._ids.pop(old) for old, new in renamed if new not in self._last}
            self._ids |= {label: next(self._fresh) for label in classes if label not in self._ids}
            self._last = classes
            return {label: self._ids[label] for label in classes}


class View:
    def __init__(self, project: Project, verdicts: Verdicts, class_ids: ClassIds, request: Request) -> None:
        self._project, self._request = project, request
        self._status = project.status()
        self._ids = class_ids.of(list(self._status.counts))
        self._class_at = {f"class-{number}": label for label, number in self._ids.items()}
        self._place = request.place if request.place in (*LISTS, "audit", *self._class_at) else "next"
        is_wanted = self._place != "next" and not (self._place == "audit" and self._status.audit_open)
        self._verdict = verdicts.update(self._status, is_wanted=is_wanted)
        self._labels = project.labels
        self._person: dict[Label | None, list[str]] = defaultdict(list)
        for name, label in self._labels.items():
            self._person[label].append(name)
        # The verdict may be a few steps behind.
        self._names = dict.fromkeys(project.names)
        self._model: dict[Label | None, list[Prediction]] = defaultdict(list)
        taught = {label for label, count in self._status.counts.items() if count}
        for row in self._verdict.predictions:
            if row.name in self._names and row.name not in self._labels and row.label in taught:
                self._model[row.label].append(row)

    def describe(self, author: str) -> Json:
        status, verdict = self._status, self._verdict
        undo = self._project.next_undo(author)
        total = status.total + len(status.missing)
        return {
            "place": self._place,
            "folder": str(self._project.images),
            "subject": self._project.images.name,
            "pulse": pulse(status, verdict),
            "classes": [
                {
                    "id": number,
                    "slot": number,
                    "name": str(label),
                    "person": len(self._person[label]),
                    "model": len(self._model[label]),
                }
                for label, number in self._ids.items()
            ],
            "progress": {"total": total, "person": len(self._labels), "model": sum(map(len, self._model.values()))},
            "totals": {
                "all": total,
                "none": len(self._person[None]),
                "doubtful": len(self._project.doubtful()) if self._place == "doubtful" else verdict.doubtful,
                "unreadable": len(status.unreadable) + len(status.left_out),
                "audit": len(status.audit_open),
                "missing": len(status.missing),
                "open": sum(name not in self._labels and name not in status.unreadable for name in self._names),
            },
            "embedding": status.embedding and {"done": status.embedded, "total": status.total},
            "updating": verdict.revision < status.revision,
            "estimate": asdict(verdict.estimate) if verdict.estimate.audited else None,
            "failure": status.failure or verdict.failure,
            "undo": undo and {"words": sentence(undo)},
            **({"items": self._screenful()} if self._place in ("next", "audit") else {"groups": self._groups()}),
        }

    def _screenful(self) -> list[Json]:
        request, status = self._request, self._status
        if request.keep is not None:
            return [self._own_item(name) for name in request.keep if name in self._names]
        if self._place == "audit":
            return [_item(name) for name in status.audit_open[: request.screenful]]
        if status.embedding and status.embedded < 2 * request.screenful:  # Too few to choose among.
            return []
        # An audited image is answered without a proposal.
        names = self._project.suggest(request.screenful, skip=[*request.skip, *status.audit_open])
        return [
            _item(guess.name)
            if guess.label is None or (guess.unknown or 0) > UNKNOWN_ABOVE
            else _item(guess.name, source="model", label=str(guess.label), confidence=guess.confidence)
            for guess in self._project.proposals(names)
        ]

    def _groups(self) -> list[Json]:
        place = self._place
        if place == "unreadable":
            return [self._group(place, [*self._status.unreadable, *self._status.left_out])]
        if place == "doubtful":
            others = {guess.name: guess.label for guess in self._project.doubtful()}
            group = self._group(place, list(others))
            for item in group["items"]:
                other = "none of these" if others[item["name"]] is None else others[item["name"]]
                item.update(note=f"{other}?", explanation=f"Your other labels suggest {other}.")
            return [group]
        if place == "all":
            guessed = {row.name for rows in self._model.values() for row in rows}
            rest = [name for name in self._names if name not in self._labels and name not in guessed]
            return [
                *(
                    self._group(f"all/{key}", [*self._model[label], *self._person[label]], label=str(label))
                    for key, label in self._class_at.items()
                ),
                self._group("all/none", self._person[None], label=None),
                self._group("all/open", rest),
            ]
        label = self._class_at.get(place)
        text = None if label is None else str(label)
        return [
            self._group(f"{place}/model", self._model[label], label=text, source="model"),
            self._group(f"{place}/person", self._person[label], label=text, source="person"),
        ]

    def _group(self, key: str, members: Sequence[Prediction | str], **fields: object) -> Json:
        order = {name: number for number, name in enumerate(self._request.seen.get(key, []))}
        ordered = sorted(members, key=lambda each: order.get(each if isinstance(each, str) else each.name, len(order)))
        shown = ordered[: self._request.shown.get(key, CARDS_AT_A_TIME)]
        items = [self._own_item(member) if isinstance(member, str) else _model_item(member) for member in shown]
        return {"key": key, "total": len(members), "items": items, **fields}

    def _own_item(self, name: str) -> Json:
        item = person_item(name, self._labels[name]) if name in self._labels else _item(name)
        if name in self._names:
            return item | {"error": self._status.unreadable.get(name)}
        kind = self._status.left_out.get(name)
        return item | {"error": f"Left out: {kind}." if kind else "The file is gone. Its label is kept."}


def _model_item(row: Prediction) -> Json:
    item = _item(row.name, source="model", label=str(row.label), confidence=row.confidence)
    if (row.unknown or 0) > UNKNOWN_ABOVE:
        item.update(note="fits no class?", explanation="It is unlike every class. An export gives it the nearest.")
    return item
