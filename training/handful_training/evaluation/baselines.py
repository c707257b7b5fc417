"""Methods without meta-learned weights. Each gives class scores [T, N] from a support's rows and the targets'."""

import warnings

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn import functional

from handful_training.backbones.layers import cosines
from handful_training.data.episodes import Rows
from handful_training.parts.task import class_means, cross_entropy

MIN_LENGTH = 1e-12
# `benchmarks.accuracy --tune` chose the rate, the temperature and C, for DINOv2-S's class token on validation sets.
LOGISTIC_C = 100
TIM_STEPS, TIM_RATE, TIM_TEMPERATURE = 50, 4e-3, 4
TIM_CONDITIONAL_WEIGHT, TIM_MARGINAL_WEIGHT = 0.3, 0.1


def nearest_centroid(support: np.ndarray, labels: Rows, target: np.ndarray, transductive: bool) -> np.ndarray:
    sums = np.eye(labels.max() + 1, dtype=np.float32)[labels].T @ _unit_rows(support)
    return _unit_rows(target) @ _unit_rows(sums).T


def logistic_regression(support: np.ndarray, labels: Rows, target: np.ndarray, transductive: bool) -> np.ndarray:
    """With each class counting equally."""
    support, target = _unit_rows(support), _unit_rows(target)
    span = np.linalg.qr(support.T)[0]  # The weights lie in it, and it has far fewer dimensions.
    classifier = LogisticRegression(C=LOGISTIC_C, class_weight="balanced", max_iter=1000)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # of one example a class
        return classifier.fit(support @ span, labels).predict_proba(target @ span)


def tim(support: np.ndarray, labels: Rows, target: np.ndarray, transductive: bool) -> np.ndarray:
    """Boudiaf et al. 2020: prototypes fit the support, and make the targets' labels confident and varied."""
    shown, asked = torch.from_numpy(_unit_rows(support)), torch.from_numpy(_unit_rows(target))
    one_hot = functional.one_hot(torch.from_numpy(labels)).float()
    prototypes = class_means(shown, one_hot).requires_grad_()
    optimizer = torch.optim.Adam([prototypes], TIM_RATE)
    for _ in range(TIM_STEPS):
        directions = TIM_TEMPERATURE * functional.normalize(prototypes, dim=1).T
        loss = cross_entropy(shown @ directions, one_hot)
        if transductive:
            probabilities = (asked @ directions).softmax(1)
            loss = loss + TIM_CONDITIONAL_WEIGHT * torch.special.entr(probabilities).sum(1).mean()
            loss = loss - TIM_MARGINAL_WEIGHT * torch.special.entr(probabilities.mean(0)).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return cosines(asked, prototypes.detach()).numpy()


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    flat = rows.reshape(len(rows), -1).astype(np.float32)
    return flat / np.linalg.norm(flat, axis=1, keepdims=True).clip(min=MIN_LENGTH)
