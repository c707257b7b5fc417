"""Giving classes words."""

from collections.abc import Mapping

from handful.bundle.words import WORDS_MODEL
from handful.core.errors import TaskError
from handful.inputs import Label, Text
from handful.inputs.text import repeated
from handful.project.decisions import Spellings
from handful.project.journal import Step
from handful.project.workspace import Workspace


def describe(work: Workspace, words: Mapping[Label, str | Text | None], author: str) -> Step | None:
    """The words are encoded first, so a step is written only for those that the model can read."""
    if not hasattr(words, "items"):
        raise TaskError(f"the words are of type {type(words).__name__}: pass {{class: words}}")
    texts = [text if text is None or isinstance(text, Text) else Text(text) for text in words.values()]
    pipeline = work.model.pipeline
    pipeline.settings.enforce("max_classes", len(texts), f"there are words for {len(texts):,} classes")
    for new in filter(None, texts):
        require_words(work)
        pipeline.text_encoder().vector(new)

    with work.journal.turn() as decisions:
        spellings = Spellings(decisions.classes)
        given = {spellings.settle(label, "the new class"): text for label, text in zip(words, texts, strict=True)}
        work.check_classes(spellings)
        owners = {Text(each).key: label for label, own in decisions.words.items() if label not in given for each in own}
        for label, text in given.items():
            if text and (owner := owners.setdefault(text.key, label)) != label:
                raise repeated(text, owner, label)
        changed = {
            label: text and text.words
            for label, text in given.items()
            if label not in decisions.classes or decisions.words.get(label) != (text and (text.words,))
        }
        if not changed:
            return None
        return work.journal.write(author, "describe", labels=list(changed), texts=list(changed.values()))


def require_words(work: Workspace) -> None:
    if not work.model.pipeline.reads_words:
        raise TaskError(
            f"the model {work.model.name} reads no words: open the project with {WORDS_MODEL}, and its labels stay"
        )
