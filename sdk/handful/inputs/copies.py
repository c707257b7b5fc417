"""One picture that is an example of two classes."""

import logging
from collections import defaultdict
from contextlib import suppress

from handful.core.errors import ImageError
from handful.inputs.archives import file_size
from handful.inputs.labels import Label, several_labels
from handful.inputs.source import Source
from handful.inputs.support import Support

logger = logging.getLogger(__name__)

MOST_NAMED = 5


def warn_of_copies(support: Support) -> None:
    """They stay, so that `doubtful_support` can say which is wrong. Only files of equal size are read."""
    by_size: dict[int | None, list[tuple[Source, Label]]] = defaultdict(list)
    for source, label in zip(support.sources, support.labels, strict=True):
        by_size[file_size(source.content)].append((source, label))
    names: dict[bytes, dict[Label, str]] = defaultdict(dict)
    for size, pairs in by_size.items():
        if size and len({label for _, label in pairs}) > 1:
            for source, label in pairs:
                with suppress(ImageError):  # It is reported when it is decoded.
                    names[source.digest()].setdefault(label, source.name)
    conflicts = [by_label for by_label in names.values() if len(by_label) > 1]
    for by_label in conflicts[:MOST_NAMED]:
        logger.warning("%s", several_labels(f"one picture ({', '.join(by_label.values())})", by_label))
    if len(conflicts) > MOST_NAMED:
        logger.warning("in all, %s pictures have more than one label", f"{len(conflicts):,}")
