"""Meta-training the network."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from handful.core.terminal import say
from handful_training.data.episodes import NO_CLASS
from handful_training.words.data import Cycle
from handful_training.words.network import Answer, Images, WordsNetwork
from handful_training.words.reader import Reader
from handful_training.words.tasks import PADDING, Batch
from handful_training.words.wording import Wordings

WEIGHT_DECAY = 0.03
WARM_UP, KERNELS_LEARN_FOR = 0.02, 0.15
"""Shares of the updates. The kernels' few parameters settle early, and their gradients are the dearest."""
EARLIER_STEPS_WEIGHT, UNKNOWN_WEIGHT = 0.1, 0.3
REPORT_EVERY = 500


def fit(
    network: WordsNetwork,
    reader: Reader,
    batches: Sequence[Batch],
    wordings: Wordings,
    cycle: Cycle,
    rng: np.random.Generator,
) -> None:
    updates, rate = cycle.updates, cycle.learning_rate
    matrices = [layer.weight for layer in network.modules() if isinstance(layer, nn.Linear) and layer.out_features > 1]
    others = [each for each in network.parameters() if not any(each is matrix for matrix in matrices)]
    optimizers = [
        torch.optim.Muon(matrices, rate, WEIGHT_DECAY, ns_steps=3, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, rate, weight_decay=0, fused=True),
    ]
    losses = []
    for update in range(1, updates + 1):
        for kernel in network.kernel_parameters:
            kernel.requires_grad_(update < KERNELS_LEARN_FOR * updates)
        batch = batches[int(rng.integers(len(batches)))].part(rng, cycle.thinned_share)
        loss = batch_loss(network, reader, batch, wordings, rng)
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1, foreach=True)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate * min(update / (WARM_UP * updates), 1 - update / updates)
            optimizer.step()
        losses.append(loss.item())
        if update % REPORT_EVERY == 0:
            say(f"update {update:,} of {updates:,}: loss {np.mean(losses[-REPORT_EVERY:]):.3f}")


def batch_loss(
    network: WordsNetwork, reader: Reader, batch: Batch, wordings: Wordings, rng: np.random.Generator
) -> Tensor:
    shown = batch.labels.amax(-1).bool()
    drawn = [wordings.draw(*task) for task in zip(batch.names, batch.siblings, shown.numpy(), strict=True)]
    texts = torch.from_numpy(np.stack([each.texts for each in drawn]))
    # The head's sharpness varies, so that the network does not depend on one training of it.
    head = batch.head ** float(np.exp(rng.normal(0, 0.12)))
    head = head / head.sum(-2, keepdim=True).clamp(min=1e-9)
    images = Images(batch.distances, reader.matches(batch.directions.float(), texts), head, batch.head_unknown)
    is_target = batch.truth != PADDING
    present = batch.labels.sum(-2) + is_target * (not batch.is_lone)
    answers, context, weighing = network.fit(images, present, batch.labels, reader.names(texts))
    if batch.is_lone:
        answers = [network.recall(images, context, weighing)]

    wanted = F.one_hot(batch.truth.clamp(min=0), head.shape[-2]).mT.float()
    # Useless words should leave the examples' answer as it is, and give even odds where there are no examples.
    is_useless = torch.tensor([each.is_useless for each in drawn])
    wanted = torch.where((is_useless & shown.all(-1))[:, None, None], head, wanted)
    wanted = torch.where((is_useless & ~shown.any(-1))[:, None, None], 1 / head.shape[-2], wanted)

    def class_loss(answer: Answer) -> Tensor:
        return _mean(-(wanted * answer.logits.log_softmax(-2)).sum(-2), batch.truth > NO_CLASS)

    strangers = F.binary_cross_entropy_with_logits(
        answers[-1].unknown, (batch.truth == NO_CLASS).float(), reduction="none"
    )
    earlier = sum(map(class_loss, answers[-3:-1]))
    return class_loss(answers[-1]) + EARLIER_STEPS_WEIGHT * earlier + UNKNOWN_WEIGHT * _mean(strangers, is_target)


def _mean(losses: Tensor, counts: Tensor) -> Tensor:
    """Tasks count alike, but for the smallest, whose loss is noisy."""
    return ((losses * counts).sum(-1) / (counts.sum(-1) + 3)).mean()
