"""Which support images weigh most for each target."""

import numpy as np

NEAREST = 3
NOBODY = -1
LEAST_SHARE = 0.25
"""Of the heaviest example's weight. A lighter one is no reason for the label."""


class Likeness:
    """For a head that does not say how much each example weighs: the cosine of features, from the support's mean."""

    def __init__(self, support: np.ndarray) -> None:
        rows = support.reshape(len(support), -1).astype(np.float32)
        self._centre = rows.mean(axis=0)
        rows -= self._centre
        self._directions = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=np.finfo(np.float32).tiny)
        self.nbytes = self._directions.nbytes

    def __call__(self, targets: np.ndarray) -> np.ndarray:
        return (targets.reshape(len(targets), -1) - self._centre) @ self._directions.T


def heaviest(weights: np.ndarray) -> np.ndarray:
    """From [T, S] to support rows [T, NEAREST], the heaviest first. NOBODY fills the places left."""
    weights, targets = weights.copy(), np.arange(len(weights))
    least = LEAST_SHARE * weights.max(axis=1)
    chosen = np.empty((len(weights), NEAREST), np.int32)
    for rank in range(NEAREST):
        best = weights.argmax(axis=1)
        chosen[:, rank] = np.where((weights[targets, best] > least) | (rank == 0), best, NOBODY)
        weights[targets, best] = -np.inf
    return chosen
