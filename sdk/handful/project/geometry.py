"""Quick sums on the images' compact vectors. Every vector has unit length, so a product is a cosine."""

import numpy as np

PENALTY = 0.3
BLOCK = 8192
"""Rows of a pile that are compared at once, which bounds the memory."""


def centred(vectors: np.ndarray) -> np.ndarray:
    """As seen from the middle of the pile, so that what all its images share does not count. It works in place."""
    if len(vectors):
        vectors -= vectors.mean(0)
        vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None] + 1e-9
    return vectors


def ridge(examples: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """[d, classes]: the weights of ridge regression on one-hot answers, which are numbered from 0."""
    sums = np.zeros((answers.max() + 1, examples.shape[1]), np.float32)
    np.add.at(sums, answers, examples)
    scatter = examples.T @ examples + PENALTY * np.eye(examples.shape[1], dtype=np.float32)
    return np.linalg.solve(scatter, sums.T)


def margins(scores: np.ndarray) -> np.ndarray:
    """How far each row's best score is ahead of its second."""
    if scores.shape[1] < 2:
        return np.ones(len(scores), np.float32)
    best = np.partition(scores, -2, axis=1)
    return best[:, -1] - best[:, -2]


def likeness(vectors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each vector's cosine with the nearest of the others, or -1 if there are none."""
    step = max(1, BLOCK * 512 // max(len(others), 512))
    blocks = [(vectors[at : at + step] @ others.T).max(1, initial=-1) for at in range(0, len(vectors), step)]
    return np.concatenate([np.empty(0, np.float32), *blocks])
