"""The page's actions, as steps of the project. Each is on the disk before it is answered."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from handful.core.errors import TaskError
from handful.core.wording import counted, some
from handful.inputs import Label
from handful.inputs.paths import as_path
from handful.inputs.text import named_classes
from handful.project import Project, Step
from handful.project.decisions import Spellings
from handful_serving.labelling.cards import version_of

AUDIT_SIZE = 50


class Card(BaseModel):
    """An image as the person saw it."""

    version: str
    blind: bool = False


class Action(BaseModel):
    do: Literal[
        "label", "accept", "unlabel", "add", "names", "describe", "rename", "merge", "remove", "audit", "import", "undo"
    ]
    labels: list[tuple[str, str | None]] = []
    adds: bool = False
    """The person has typed a new class. Otherwise a class that has gone meanwhile must not come back."""
    keys: list[str] = []
    cards: dict[str, Card] = {}
    name: str = ""
    to: str = ""
    path: str = ""
    step: int | None = None


class Done(BaseModel):
    step: int | None = None
    words: str
    left_out: str | None = None
    """Which images of the action were passed over, and why."""


def act(project: Project, action: Action, author: str) -> Done:
    match action.do:
        case "label" | "accept" | "unlabel":
            return _act_on_cards(project, action, author)
        case "add":
            step = project.add_class(action.name, author=author)
        case "names":
            step = describe_by_name(project, action.keys, author)
        case "describe":
            step = project.describe(
                {Spellings(project.classes).existing(action.name): action.to or None}, author=author
            )
        case "rename":
            step = project.rename_class(action.name, action.to, author=author)
        case "merge":
            step = project.merge_classes(action.name, action.to, author=author)
        case "remove":
            step = project.remove_class(action.name, author=author)
        case "audit":
            return Done(words=f"Drew {counted(len(project.audit(AUDIT_SIZE, author=author)), 'image')} at random")
        case "import":
            return import_labels(project, as_path(action.path), author)
        case "undo":
            step = project.undo(author=author, step=action.step)
    if step is None and action.do == "undo":
        return Done(words="This tab has nothing to undo: History has every step")
    return _done(step)


def describe_by_name(project: Project, names: Iterable[str], author: str) -> Step | None:
    """Each name becomes its class's words, unless that class has some."""
    known, worded = {str(label): label for label in project.classes}, project.words
    classes = {known.get(name, name): text for name, text in named_classes(names).items()}
    return project.describe({label: text for label, text in classes.items() if label not in worded}, author=author)


def import_labels(project: Project, path: Path, author: str) -> Done:
    imported = project.import_labels(path, author=author)
    return Done(step=imported.step.id if imported.step else None, words=imported.summary)


def sentence(step: Step) -> str:
    return step.summary[0].upper() + step.summary[1:]


def _done(step: Step | None, left_out: str | None = None) -> Done:
    words = "No change" if step is None else f"Undone: {step.summary}" if step.undone else sentence(step)
    return Done(step=step.id if step else None, words=words, left_out=left_out)


def _act_on_cards(project: Project, action: Action, author: str) -> Done:
    """It passes over each card that no longer tells the truth about its image."""
    labels, drawn = _labels(project, action), set(project.status().audit_open)
    changed = [name for name, card in action.cards.items() if card.version != version_of(project, name)]
    if action.do == "accept":
        swayed = [name for name in labels if name in drawn]
    else:
        swayed = [name for name, card in action.cards.items() if name in drawn and name in labels and not card.blind]
    causes = {"the file has changed since it was shown": changed, "an audit has drawn it, so label it there": swayed}
    left_out = " ".join(f"Left out {some(names, 3)}: {cause}." for cause, names in causes.items() if names)
    # To accept gives way to what another tab or a script has said meanwhile.
    passed_over = {*changed, *swayed, *(project.labels if action.do == "accept" else ())}
    if action.do == "unlabel":
        step = project.unlabel([name for name in action.keys if name not in passed_over], author=author)
    else:
        step = project.label({name: label for name, label in labels.items() if name not in passed_over}, author=author)
    return _done(step, left_out or None)


def _labels(project: Project, action: Action) -> dict[str, Label | None]:
    """The page has only text, and a script's classes may be integers."""
    classes: dict[str | None, Label | None] = {None: None} | {str(label): label for label in project.classes}
    if not action.adds and (gone := [text for _, text in action.labels if text not in classes]):
        raise TaskError(f"there is no class {gone[0]!r} any more: it has been renamed, merged or removed")
    return {name: classes.get(text, text) for name, text in action.labels}
