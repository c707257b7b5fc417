"""Ranking images by their likeness to words, or to other images."""

import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from handful.core.errors import TaskError
from handful.core.records import TrunkOutput
from handful.core.threads import Progress, unwatched
from handful.features.rows import unit, vector_outputs
from handful.features.value import Features
from handful.inputs import Source, TargetLike, Text
from handful.inputs.readers import read_query
from handful.inputs.source import TARGET
from handful.inputs.text import TextSource
from handful.pipeline.pipeline import Pipeline, lacks_words

CHECKED_ROWS = 100
"""A search reads a part of each stored row, which its seal cannot vouch for. So the best are then read whole."""

QueryLike: TypeAlias = Text | Iterable[Text] | TargetLike
Matches: TypeAlias = list[tuple[str, float]]
Directions: TypeAlias = dict[TrunkOutput, np.ndarray]
"""An image's score is the sum, over these outputs, of its unit vector's product with the output's direction."""


def search_features(pipeline: Pipeline, query: QueryLike, features: Features, count: int) -> Matches:
    count, sources = checked_count(count), read_query(query, pipeline.settings)
    if not len(features):
        return []
    sample = Source(features.names[0], None, TARGET, features.rows[0])
    return _ranked(_suited(pipeline, sources, [sample])[1], features, count)


def search_sources(
    pipeline: Pipeline,
    query: QueryLike,
    images: Sequence[Source],
    count: int,
    errors: dict[str, str] | None,
    progress: Progress = unwatched,
) -> Matches:
    """A bad image goes into `errors`, or raises if that is None. A bad query is found before any image is embedded."""
    count, sources = checked_count(count), read_query(query, pipeline.settings)
    suited, directions = _suited(pipeline, sources, images)
    record = images[0].features and images[0].features.embedder
    if record and all(each.content is None and each.features and each.features.embedder is record for each in images):
        rows = [(each.name, each.features) for each in images if each.features]  # Of one file, which stay unread.
    else:
        record, rows = suited.embedder_record(), list(suited.named_rows(images, errors, progress))
    return _ranked(directions, Features(record, [name for name, _ in rows], [row for _, row in rows]), count)


def query_directions(pipeline: Pipeline, query: Sequence[Source]) -> Directions:
    """The score is the mean cosine with the query's texts, or with its images, in which each network counts alike."""
    if texts := [source.text for source in query if isinstance(source, TextSource)]:
        encoder = pipeline.text_encoder()
        return {encoder.tower.output: np.mean([encoder.vector(text) for text in texts], axis=0)}
    outputs = vector_outputs(pipeline.embedder_record().outputs)
    rows = pipeline.encoder.embed(query, outputs=outputs)
    parts = np.split(rows, np.cumsum([output.width for output in outputs])[:-1], axis=1)
    networks = Counter(output.network for output in outputs)
    return {
        output: unit(part).mean(0) / (len(networks) * networks[output.network])
        for output, part in zip(outputs, parts, strict=True)
    }


def checked_count(count: int) -> int:
    if not hasattr(count, "__index__") or count < 0:
        raise TaskError(f"the count is {count!r}: pass a whole number, 0 or more")
    return operator.index(count)


def best_first(scores: np.ndarray, count: int) -> list[int]:
    """Ties keep their order."""
    return np.argsort(-scores, kind="stable")[:count].tolist()


def _suited(pipeline: Pipeline, query: Sequence[Source], images: Sequence[Source]) -> tuple[Pipeline, Directions]:
    """The pipeline that reads both the query and the images, of which some may be features alone."""
    suited = pipeline.suited_to([*images, *query])
    record = suited.embedder_record()
    if isinstance(query[0], TextSource) and not record.has((pipeline.text_encoder().tower.output,)):
        raise lacks_words(record.name, pipeline.name)
    if images[0].content is None:
        suited.encoder.embed(images[:1], outputs=record.outputs)  # Refuses another embedder's.
    return suited, query_directions(suited, query)


def _ranked(directions: Directions, features: Features, count: int) -> Matches:
    scores = np.sum([features.products(output, direction) for output, direction in directions.items()], axis=0)
    best = best_first(scores, count)
    for place in [*best[:CHECKED_ROWS], *np.flatnonzero(~np.isfinite(scores))]:
        features.rows[place].values()
    return [(features.names[place], float(scores[place])) for place in best]
