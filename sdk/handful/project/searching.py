"""Ranking a project's images by their likeness to words, or to other images."""

from dataclasses import replace

import numpy as np

from handful.inputs import Source
from handful.inputs.items import as_items
from handful.inputs.readers import read_query
from handful.pipeline.search import Matches, QueryLike, best_first, query_directions
from handful.project.space import Space
from handful.project.workspace import Workspace


def search(work: Workspace, query: QueryLike, count: int) -> Matches:
    space, pipeline = work.snapshot(whole=False).space, work.model.pipeline
    sources = read_query([_own_image(space, item) or item for item in as_items(query)], pipeline.settings)
    directions = query_directions(pipeline, sources)
    if not space.present.any():
        return []
    scores = np.sum([space.products(output, direction) for output, direction in directions.items()], axis=0)
    return [(space.images[row].name, float(scores[row])) for row in best_first(scores, count)]


def _own_image(space: Space, item: object) -> Source | None:
    """The project's image of that name, with its features if it has them yet."""
    if not isinstance(item, str) or (image := space.catalog.present.get(item)) is None:
        return None
    source = space.catalog.source(image)
    return replace(source, features=space.features[space.row_of[image.id]]) if image.id in space.row_of else source
