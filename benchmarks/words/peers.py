"""Other ways to use names, on the unit vectors of SigLIP 2's two towers. Each gives probabilities [images, classes]."""

from itertools import product

import numpy as np
from scipy.special import softmax

from handful.features.rows import unit

LOGIT_SCALE = 112.7
"""SigLIP 2's own."""
STATA_GRID = [dict(scale=s, anchor=a, laplacian=w) for s, a, w in product((50, 100, 200), (0.3, 1, 3), (1, 3))]  # noqa: C408
TIP_GRID = [dict(weight=w, sharpness=s) for w, s in product((2, 5, 10, 20, 40, 80), (1, 3, 5.5, 10, 20, 40))]  # noqa: C408


def zero_shot(images: np.ndarray, texts: np.ndarray) -> np.ndarray:
    return softmax(LOGIT_SCALE * images @ texts.T, axis=1)


def tip_adapter(
    images: np.ndarray, texts: np.ndarray, examples: np.ndarray, weight: float = 10, sharpness: float = 10
) -> np.ndarray:
    """Zhang et al. 2022, without training. `examples` has one for each class."""
    return softmax(LOGIT_SCALE * images @ texts.T + weight * np.exp(-sharpness * (1 - images @ examples.T)), axis=1)


def stat_a(
    images: np.ndarray, texts: np.ndarray, scale: float = 100, anchor: float = 1, laplacian: float = 1
) -> np.ndarray:
    """Zanella et al. 2025: a Gaussian for each class, anchored to its text by how few images it has.

    The counts of steps and neighbours, and the temperature of 50, are those of the authors' code.
    """
    images, texts = images.astype(float), texts.astype(float)
    prior = scale * images @ texts.T
    neighbours, cosines = min(3, len(images) - 1), images @ images.T
    nearest = np.argsort(-cosines, axis=1)[:, 1 : neighbours + 1]
    affinity = np.zeros_like(cosines)
    np.put_along_axis(affinity, nearest, np.take_along_axis(cosines, nearest, axis=1), axis=1)
    affinity = laplacian * (affinity + affinity.T) / max(1, 2 * neighbours)

    def scatter(soft: np.ndarray, means: np.ndarray) -> np.ndarray:
        return soft.T @ images**2 - 2 * means * (soft.T @ images) + soft.sum(0)[:, None] * means**2

    soft, means = softmax(prior, axis=1), texts
    first_variance = scatter(soft, means).sum(0) / len(images)
    variances = np.tile(first_variance, (len(texts), 1))
    for _ in range(11):
        distances = images**2 @ (1 / variances).T - 2 * images @ (means / variances).T + (means**2 / variances).sum(1)
        likelihood = -0.5 * (distances + np.log(variances).sum(1))
        for _ in range(5):
            soft = softmax(prior + likelihood / 50 + affinity @ soft, axis=1)
        counts = np.bincount(soft.argmax(1), minlength=len(texts))[:, None]
        share = counts / (counts + anchor)
        means = unit(share * unit(soft.T @ images) + (1 - share) * texts)
        own = scatter(soft, means) / (soft.sum(0)[:, None] + 1e-30)
        variances = share * own + (1 - share) * (first_variance + (texts - means) ** 2)
    return soft
