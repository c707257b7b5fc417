"""From a sample of images to all that merging adds to the trunk's weights."""

import torch
import torch.nn.functional as F

from handful_training.distilling.corrections import learned_corrections
from handful_training.distilling.importance import learned_importances
from handful_training.distilling.lessons import Sets, lessons_from
from handful_training.trunks.records import DINOV2_SMALL
from handful_training.trunks.transformer import Weights
from handful_training.trunks.view_networks import Views


def distilled(size: int, sets: Sets, updates: int) -> Weights:
    """In half precision."""
    torch.manual_seed(0)
    student, weights = Views(DINOV2_SMALL, size, merging=True), DINOV2_SMALL.read_weights()
    lessons = lessons_from(Views(DINOV2_SMALL, size), weights, size, min(student.left), sets)
    importances = learned_importances(student, weights, lessons, updates // 3)
    learned = importances | learned_corrections(student, weights, importances, lessons, updates)
    earlier = sum(output.width for output in DINOV2_SMALL.outputs) - lessons.views.shape[1]
    for name, unchanged in (("scale", 1), ("shift", 0)):  # The views before the first merge are exact.
        learned[name] = F.pad(learned[name], (earlier, 0), value=unchanged)
    return {name: values.half() for name, values in learned.items()}
