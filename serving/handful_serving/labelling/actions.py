"""The page's actions, as steps of the project. Each is on the disk before it is answered."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from handful.errors import TaskError
from handful.inputs import Label
from handful.inputs.paths import as_path
from handful.project import Project, Step
from handful.wording import counted, some

AUDIT_SIZE = 50


class Action(BaseModel):
    do: Literal["label", "accept", "unlabel", "add", "rename", "merge", "remove", "audit", "import", "undo"]
    labels: list[tuple[str, str | None]] = []
    adds: bool = False
    """The person has typed a new class. Otherwise a class that has gone meanwhile must not come back."""
    keys: list[str] = []
    name: str = ""
    to: str = ""
    path: str = ""
    step: int | None = None


class Done(BaseModel):
    step: int | None = None
    words: str


def act(project: Project, action: Action, author: str) -> Done:
    match action.do:
        case "label":
            step = project.label(_labels(project, action), author=author)
        case "accept":  # Of the model's labels, so it gives way to what another tab or a script has said meanwhile.
            decided = project.labels
            labels = {name: label for name, label in _labels(project, action).items() if name not in decided}
            step = project.label(labels, author=author)
        case "unlabel":
            step = project.unlabel(action.keys, author=author)
        case "add":
            step = project.add_class(action.name, author=author)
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
    if step is None:
        return Done(
            words="This tab has nothing to undo: History has every step" if action.do == "undo" else "No change"
        )
    return Done(step=step.id, words=f"Undone: {step.summary}" if step.undone else sentence(step))


def import_labels(project: Project, path: Path, author: str) -> Done:
    imported = project.import_labels(path, author=author)
    words = f"Imported {counted(imported.matched, 'label')}"
    if imported.unmatched:
        words += f", and left out {some(imported.unmatched, 3)}: not among the project's images"
    return Done(step=imported.step.id if imported.step else None, words=words)


def sentence(step: Step) -> str:
    return step.summary[0].upper() + step.summary[1:]


def _labels(project: Project, action: Action) -> dict[str, Label | None]:
    """The page has only text, and a script's classes may be integers."""
    classes: dict[str | None, Label | None] = {None: None} | {str(label): label for label in project.classes}
    if not action.adds and (gone := [text for _, text in action.labels if text not in classes]):
        raise TaskError(f"there is no class {gone[0]!r} any more: it has been renamed, merged or removed")
    return {name: classes.get(text, text) for name, text in action.labels}
