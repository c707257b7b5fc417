"""What the page shows at one place. static/ui/places.js describes a group."""

from collections import defaultdict
from dataclasses import asdict

from pydantic import BaseModel, Field

from handful.core.errors import HandfulError
from handful.core.wording import some
from handful.inputs import Label, Text
from handful.project import Project, Status
from handful.render.advice import are_weak
from handful_serving.labelling.actions import sentence
from handful_serving.labelling.cards import Json, card, has_changed_since, model_card, person_card, with_versions
from handful_serving.labelling.slots import Slots
from handful_serving.labelling.verdict import Verdict, Verdicts, only_class

CARDS_AT_A_TIME = 48
LISTS = ("all", "none", "doubtful", "unreadable", "search")
MATCHES = 240
FEWEST_AUDITED, WIDEST_INTERVAL = 20, 0.4
"""Short of these, an estimate gets no headline."""


class Query(BaseModel):
    words: str | None = None
    like: list[str] = []
    """The names of images."""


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
    query: Query = Query()


def pulse(status: Status, verdict: Verdict) -> str:
    """Changes whenever a view would."""
    return f"{status.revision} {status.embedded} {len(status.unreadable)} {status.embedding} {verdict.revision}"


class View:
    """It knows no label of the model's for an image that is open in an audit, so nothing that it gives can tell one."""

    def __init__(self, project: Project, verdicts: Verdicts, slots: Slots, request: Request) -> None:
        self._project, self._request = project, request
        self._status = project.status()
        self._drawn = set(self._status.audit_open)
        self._slots = slots.of(list(self._status.counts))
        self._class_at = {f"class-{slot}": label for label, slot in self._slots.items()}
        self._place = request.place if request.place in (*LISTS, "audit", *self._class_at) else "next"
        is_wanted = self._place != "next" and not (self._place == "audit" and self._drawn)
        self._verdict = verdicts.update(self._status, is_wanted=is_wanted)
        self._labels, self._words = project.labels, project.words
        self._search_failure: str | None = None
        self._person: dict[Label | None, list[str]] = defaultdict(list)
        for name, label in self._labels.items():
            self._person[label].append(name)
        # The verdict may be a few steps behind.
        self._names = dict.fromkeys(project.names)
        answers = {None, *self._status.taught}
        self._open = self._names.keys() - self._labels.keys() - self._status.unreadable.keys()
        guessable = self._open - self._drawn if len(answers) > 1 else set()
        self._guesses = {row.name: row for row in self._verdict.rows if row.name in guessable and row.label in answers}
        self._model: dict[Label | None, list[str]] = defaultdict(list)
        for row in self._guesses.values():
            self._model[row.label].append(row.name)

    def describe(self, author: str) -> Json:
        status, verdict = self._status, self._verdict
        undo = self._project.next_undo(author)
        total = status.total + len(status.missing)
        cards = {"items": self._screenful()} if self._place in ("next", "audit") else {"groups": self._groups()}
        return {
            "place": self._place,
            "folder": str(self._project.images),
            "subject": self._project.images.name,
            "pulse": pulse(status, verdict),
            "classes": [
                {"id": slot, "slot": slot, "name": str(label), "words": "; ".join(self._words.get(label, [])) or None}
                | {"person": len(self._person[label]), "model": len(self._model[label])}
                for label, slot in self._slots.items()
            ],
            "progress": {"total": total, "person": len(self._labels), "model": len(self._guesses)},
            "totals": {
                "all": total,
                "none": len(self._person[None]) + len(self._model[None]),
                "doubtful": len(self._doubts()) if self._place == "doubtful" or self._drawn else verdict.doubtful,
                "unreadable": len(status.unreadable) + len(status.left_out),
                "audit": len(self._drawn),
                "missing": len(status.missing),
                "replaced": len(status.replaced),
                "open": len(self._open),
            },
            "replaced": some(status.replaced, 3) if status.replaced else None,
            "embedding": status.embedding and {"done": status.embedded, "total": status.total},
            "updating": verdict.revision < status.revision,
            "estimate": self._estimate(),
            "failure": status.failure or verdict.failure,
            "undo": undo and {"words": sentence(undo)},
            "reads_words": self._project.model.pipeline.reads_words,
            "weak_words": self._has_weak_words(cards.get("items", [])),
            "search_failure": self._search_failure,
            **cards,
        }

    def _has_weak_words(self, dealt: list[Json]) -> bool:
        """Judged on the whole pile once the model has labelled it, and until then on the cards that were dealt."""
        guesses = [(row.label, row.confidence) for row in self._guesses.values()]
        guesses = guesses or [(each["label"], each["confidence"]) for each in dealt if each["source"] == "model"]
        bare = {str(label) for label in self._words if not self._person[label]}
        confidence = [value for label, value in guesses if value is not None and str(label) in bare]
        return bool(are_weak(confidence, len(self._status.taught)))

    def _matches(self) -> list[str]:
        """An audit's images are left out, since their neighbours would hint at their class."""
        query = self._request.query
        like = [name for name in query.like if name in self._names and name not in self._drawn]
        if not (query.words or like):
            return []
        try:
            found = self._project.search(Text(query.words) if query.words else like, MATCHES)
        except HandfulError as error:
            self._search_failure = str(error)
            return []
        return [name for name, _ in found if name not in self._drawn and name not in like]

    def _estimate(self) -> Json | None:
        estimate = self._verdict.estimate
        if self._drawn or not (estimate.audited and self._guesses):
            return None
        is_firm = estimate.audited >= FEWEST_AUDITED and estimate.high - estimate.low <= WIDEST_INTERVAL
        return asdict(estimate) | {"firm": bool(is_firm)}

    def _doubts(self) -> dict[str, Label | None]:
        """None during an audit, whose answers the model could otherwise talk the person out of."""
        return {} if self._drawn else {guess.name: guess.label for guess in self._project.doubtful()}

    def _screenful(self) -> list[Json]:
        request, status = self._request, self._status
        if self._place == "audit":
            names = status.audit_open[: request.screenful] if request.keep is None else request.keep
            cards = [self._own_card(name) | {"blind": True} for name in names if name in self._names]
        elif request.keep is not None:  # It may have been dealt before the audit was drawn.
            cards = [self._own_card(name) for name in request.keep if name in self._names and name not in self._drawn]
        elif status.embedding and status.embedded < 2 * request.screenful:  # Too few to choose among.
            cards = []
        else:
            cards = self._proposed(self._project.suggest(request.screenful, skip=[*request.skip, *self._drawn]))
        return with_versions(self._project, cards)

    def _proposed(self, names: list[str]) -> list[Json]:
        """With an export's labels if they are ready. The proposals are the same ones, but for a large pile."""
        status, project = self._status, self._project
        if self._verdict.revision >= status.revision:
            guesses = {row.name: (row.label, row.confidence) for row in self._verdict.rows}
        else:
            guesses = {g.name: (g.label, g.confidence) for g in project.proposals(names) if g.confidence is not None}
        only = only_class(status)
        return [model_card(name, *guesses[name], only) if name in guesses else card(name) for name in names]

    def _groups(self) -> list[Json]:
        place, only = self._place, self._verdict.only_class
        if place == "unreadable":
            return [self._group(place, [*self._status.unreadable, *self._status.left_out])]
        if place == "search":
            return [self._group(f"search/{self._request.query.model_dump_json()}", self._matches())]
        if place == "doubtful":
            doubts = self._doubts()
            group = self._group(place, list(doubts))
            for item in group["items"]:
                other = "none of these" if doubts[item["name"]] is None else doubts[item["name"]]
                item.update(note=f"{other}?", explanation=f"Your other labels suggest {other}.")
            return [group]

        first, model = [], self._model
        if only is not None and place in ("all", "none"):
            first = [self._group(f"{place}/suspects", model[None][::-1], label=None, unlike=str(only))]
            model = model | {None: []}
        if place == "all":
            rest = [name for name in self._names if name not in self._labels and name not in self._guesses]
            return [
                *first,
                *(
                    self._group(f"all/{key}", [*model[label], *self._person[label]], label=str(label))
                    for key, label in self._class_at.items()
                ),
                self._group("all/none", [*model[None], *self._person[None]], label=None),
                self._group("all/audit", self._status.audit_open, title="Waiting in the audit"),
                self._group("all/open", [name for name in rest if name not in self._drawn]),
            ]
        label = self._class_at.get(place)
        text = None if label is None else str(label)
        return [
            *first,
            self._group(f"{place}/model", model[label], label=text, source="model"),
            self._group(f"{place}/person", self._person[label], label=text, source="person"),
        ]

    def _group(self, key: str, names: list[str], **fields: object) -> Json:
        order = {name: number for number, name in enumerate(self._request.seen.get(key, []))}
        ordered = sorted(names, key=lambda name: order.get(name, len(order)))
        cards = [self._card(name) for name in ordered[: self._request.shown.get(key, CARDS_AT_A_TIME)]]
        return {"key": key, "total": len(names), "items": with_versions(self._project, cards), **fields}

    def _card(self, name: str) -> Json:
        verdict, row = self._verdict, self._guesses.get(name)
        is_behind = verdict.revision < self._status.revision  # So its label may be of an earlier picture in this file.
        if row and not (is_behind and has_changed_since(self._project, name, verdict.time)):
            return model_card(name, row.label, row.confidence, verdict.only_class)
        return self._own_card(name)

    def _own_card(self, name: str) -> Json:
        item = person_card(name, self._labels[name]) if name in self._labels else card(name)
        if name in self._names:
            return item | {"error": self._status.unreadable.get(name), "blind": name in self._drawn}
        kind = self._status.left_out.get(name)
        return item | {"error": f"Left out: {kind}." if kind else "The file is gone. Its label is kept."}
