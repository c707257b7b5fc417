"""Telling people when their words say too little."""

import logging
from collections.abc import Collection

import numpy as np

from handful.inputs import Label
from handful.predictions import Predictions

logger = logging.getLogger(__name__)

WEAK_BELOW = 0.4
"""The share of the way from even odds to certainty."""
WEAK_WORDS = "the words say little about these images, so many labels will be wrong: add an example image to each class"


def are_weak(confidence: Collection[float], ways: int) -> bool:
    """`confidence` is that of the labels that rest on words alone."""
    return len(confidence) > 0 and ways > 1 and (np.mean(list(confidence)) * ways - 1) / (ways - 1) < WEAK_BELOW


def warn_of_weak_words(result: Predictions, without_images: Collection[Label]) -> bool:
    """`without_images` are the classes that have only words. Returns whether it warned."""
    if not without_images:
        return False
    confidence = [
        value for label, value in zip(result.labels, result.confidence, strict=True) if label in without_images
    ]
    if is_weak := bool(are_weak(confidence, len(result.classes))):
        logger.warning(WEAK_WORDS)
    return is_weak
