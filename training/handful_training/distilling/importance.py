"""For each merge, a small network that foresees which patches the class token will read in the last blocks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from handful_training.distilling.lessons import Lessons
from handful_training.trunks.dinov2 import Dinov2
from handful_training.trunks.merging import importance_logits
from handful_training.trunks.transformer import Weights
from handful_training.trunks.view_networks import Views

MOST_IMAGES, FIRST_READING_BLOCK, WIDTH, BATCH, LEARNING_RATE = 800, 8, 32, 16, 3e-3


def learned_importances(student: Views, weights: Weights, lessons: Lessons, updates: int) -> Weights:
    batches = lessons.tokens[:: len(lessons.tokens) // MOST_IMAGES + 1].split(BATCH)
    seen, attentions = zip(*(_observed(student, weights, batch.float()) for batch in batches), strict=True)
    learned: Weights = {}
    for block in student.left:
        network = _fitted(torch.cat([each[block] for each in seen]), torch.cat(attentions), updates)
        learned |= {f"importance.{block}.{name}": values for name, values in network.items()}
    return learned


@torch.no_grad()
def _observed(student: Views, weights: Weights, tokens: Tensor) -> tuple[dict[int, Tensor], Tensor]:
    """Without merging: the patches where each merge would be, and their shares of the later attention."""
    network, patches, attentions = student.network, {}, []
    assert isinstance(network, Dinov2)
    for block in range(min(student.left), max(student.views)):
        if block in student.left:
            patches[block] = F.layer_norm(tokens[:, 1:], tokens.shape[-1:])
        with torch.autocast("cpu", torch.bfloat16):
            if block >= FIRST_READING_BLOCK:
                attentions.append(network.class_attention(tokens, weights, block).float())
            tokens = network.block(tokens, weights, block)
    return patches, F.normalize(torch.stack(attentions).sum(0), p=1)


def _fitted(patches: Tensor, attention: Tensor, updates: int) -> Weights:
    network = nn.ModuleDict({"hidden": nn.Linear(patches.shape[2], WIDTH), "logit": nn.Linear(WIDTH, 1)})
    optimizer = torch.optim.Adam(network.parameters())
    for update in range(updates):
        rows = torch.randint(len(patches), (BATCH,))
        logits = importance_logits(patches[rows], dict(network.named_parameters()))
        optimizer.zero_grad()
        F.cross_entropy(logits[..., 0], attention[rows]).backward()
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - update / updates)
        optimizer.step()
    return network.state_dict()
