"""The head of `detail`: it compares patches with those of good examples, and gives a heat map."""

from dataclasses import replace

import numpy as np

from handful.bundle.manifest import RECONSIDER_FILE
from handful.core.threads import Watch, unwatched
from handful.features.rows import HeldRow, row_digest
from handful.heads.base import Adapted
from handful.heads.pile import Pile
from handful.heads.scores import Scores
from handful.heads.traced import TracedHead

REVISING_PASS = 256


class _Summary(HeldRow):
    """What `revise` needs of a target. It goes by the target's own digest, which no rounding has touched."""

    __slots__ = ()

    def __init__(self, values: np.ndarray, digest: bytes) -> None:
        self._values, self._embedder, self._digest = values, None, digest


class PatchHead(TracedHead):
    least_ways = 1
    rows_at_once = 32

    def scores_of(self, adapted: Adapted, features: np.ndarray, outputs: dict[str, np.ndarray]) -> Scores:
        summaries = np.full(len(features), None)
        for place, values in enumerate(self.finite(outputs["summaries"])):
            summaries[place] = _Summary(values, row_digest(features[place]))
        return replace(super().scores_of(adapted, features, outputs), maps=outputs["maps"], summaries=summaries)

    def revise(self, adapted: Adapted, scores: Scores, watch: Watch = unwatched) -> Scores:
        """The `reconsider` graph compares each target's suspect spots with the rest of the pile."""
        assert scores.summaries is not None and scores.unknown is not None and scores.maps is not None
        (asked,) = scores.summaries.nonzero()
        pile, graph = Pile(scores.summaries[asked].tolist()), self.graph(RECONSIDER_FILE)
        columns = {
            "after": scores.after.copy(),
            "unknown": scores.unknown.copy(),
            "map_gains": np.ones_like(scores.unknown),
        }
        for places, summaries in pile.passes(REVISING_PASS):
            outputs = graph.run({"summaries": summaries, **adapted.state.tensors, **self.weights}, watch=watch)
            for name, column in columns.items():
                column[asked[places]] = self.finite(outputs[name].numpy())
            watch()
        for column in columns.values():
            column[asked] = column[asked[pile.places]]
        maps = scores.maps * columns["map_gains"][:, None, None]
        return replace(scores, after=columns["after"], unknown=columns["unknown"], maps=maps, summaries=None)
