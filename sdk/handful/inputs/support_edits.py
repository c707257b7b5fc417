"""A stored support with more examples, or with fewer."""

from collections.abc import Iterable

from handful.core.errors import TaskError
from handful.core.settings import Settings
from handful.inputs.class_names import class_key
from handful.inputs.classifier_file import file_digest
from handful.inputs.source import Source
from handful.inputs.support import Support
from handful.inputs.text import TextSource


def with_examples(old: Support, new: Support, settings: Settings) -> Support:
    """A picture that is already an example of another class moves."""
    # A new spelling joins the class that it looks like, and classes that were stored apart stay apart.
    spelling = {(type(label), class_key(str(label))): label for label in old.classes}
    joined = [
        label if label in old.classes else spelling.get((type(label), class_key(str(label))), label)
        for label in new.labels
    ]
    added = list(zip(new.sources, joined, strict=True))
    latest = {content: label for source, label in added for content in _contents(source)}
    pairs = [
        (source, label)
        for source, label in zip(old.sources, old.labels, strict=True)
        if all(latest.get(content, label) == label for content in _contents(source))
    ]
    return Support.from_pairs(pairs + added, settings, as_stored=True).with_pile(old.pile)


def without_examples(old: Support, names: Iterable[str], settings: Settings) -> Support:
    """A class goes with its last example."""
    unwanted = set(names)
    if missing := sorted(unwanted - {source.name for source in old.sources}, key=str):
        raise TaskError(
            f"the classifier has no example called {missing[0]!r}: its `examples` has the names,"
            f" such as {old.sources[0].name!r}"
        )
    kept = [pair for pair in zip(old.sources, old.labels, strict=True) if pair[0].name not in unwanted]
    return Support.from_pairs(kept, settings, as_stored=True).with_pile(old.pile)


def _contents(source: Source) -> set[object]:
    """What two examples share if they are one picture. Words never move: their class may have nothing else."""
    if isinstance(source, TextSource):
        return set()
    return set(filter(None, [file_digest(source), source.features and source.features.digest()]))
