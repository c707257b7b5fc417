"""The words of the training tasks: good, vague, wrong, shuffled, meaningless or missing."""

from typing import NamedTuple

import numpy as np

from handful.features.rows import unit


class Wording(NamedTuple):
    texts: np.ndarray
    """[N, width], with zeros for a class without words."""
    is_useless: bool


class Wordings:
    def __init__(self, meaningless: np.ndarray, unrelated: np.ndarray, rng: np.random.Generator) -> None:
        self._meaningless, self._rng = meaningless, rng
        self._useless = np.concatenate([meaningless, unrelated])

    def draw(self, names: np.ndarray, siblings: np.ndarray, shown: np.ndarray) -> Wording:
        """`siblings` are the names of the whole set, and `shown` says which classes have examples."""
        rng, ways = self._rng, len(names)
        texts = self._blurred(names, siblings) if rng.random() < 0.5 else names.copy()
        kind = rng.random()
        if kind < 0.11:
            return Wording(self._some(self._meaningless if kind < 0.08 else self._useless, ways), True)
        if shown.all() and kind < 0.33:  # Without examples, nothing could tell these from good ones.
            order = rng.permutation(ways) if kind < 0.22 else np.roll(np.arange(ways), rng.integers(1, ways))
            return Wording(texts[order], bool((order == np.arange(ways)).mean() < 0.5))
        if 0.4 < kind < 0.47:
            texts = self._jargon(names, siblings)
        elif kind > 0.92:
            texts = np.where(rng.random((ways, 1)) < 0.3, self._some(self._useless, ways), texts)
        elif kind > 0.89 and shown.sum() > 3:
            pair = rng.permutation(np.flatnonzero(shown))[:2]
            texts[pair] = texts[pair[::-1]]
        if shown.any() and rng.random() < (0.15 if shown.all() else 0.5):
            is_silent = shown & (rng.random(ways) < rng.uniform(0.3, 1.3))
            is_silent[rng.integers(ways)] &= not is_silent.all()
            texts[is_silent] = 0
        return Wording(texts, False)

    def _blurred(self, names: np.ndarray, siblings: np.ndarray) -> np.ndarray:
        """As in a domain that the encoder knows less well: names say less, lean to other classes, and have a bias."""
        rng, ways = self._rng, len(names)
        domain, nothing = siblings.mean(0), self._meaningless.mean(0)
        vagueness = rng.uniform(0.1, 1)

        def amounts(most: float) -> np.ndarray:
            return vagueness * most * rng.random((ways, 1))

        own = (1 - amounts(0.9)) * (names - domain)
        confusion = amounts(0.5) * (siblings[rng.integers(len(siblings), size=ways)] - domain)
        noise = amounts(0.8) * (self._some(self._useless, ways) - nothing)
        fading = (rng.uniform(-0.1, 0.4) + amounts(0.4)) * (nothing - domain)
        return unit(domain + own + confusion + noise + fading).astype(np.float32)

    def _jargon(self, names: np.ndarray, siblings: np.ndarray) -> np.ndarray:
        """Names that fit the domain, and hardly tell its classes apart."""
        rng, ways, domain = self._rng, len(names), siblings.mean(0)
        lean = 0.2 * rng.random() * (names - domain) + 0.15 * (
            siblings[rng.integers(len(siblings), size=ways)] - domain
        )
        noise = rng.uniform(0.4, 1) * (self._some(self._useless, ways) - self._useless.mean(0))
        return unit(domain + lean + noise).astype(np.float32)

    def _some(self, texts: np.ndarray, count: int) -> np.ndarray:
        """People number their classes, so half the time these are neighbours in the list."""
        start = self._rng.integers(len(texts))
        order = start + np.arange(count) if self._rng.random() < 0.5 else self._rng.permutation(len(texts) * count)
        return texts[order[:count] % len(texts)]
