"""Meta-training the network."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from handful.core.terminal import say
from handful_training.data.episodes import NO_CLASS
from handful_training.words.network import Answer, Images, WordsNetwork
from handful_training.words.reader import Reader
from handful_training.words.tasks import PADDING, Batch
from handful_training.words.wording import Wordings

LEARNING_RATE, WEIGHT_DECAY = 6e-3, 0.03
EARLIER_STEPS_WEIGHT, UNKNOWN_WEIGHT = 0.1, 0.3
REPORT_EVERY = 500


def fit(
    network: WordsNetwork,
    reader: Reader,
    batches: Sequence[Batch],
    wordings: Wordings,
    updates: int,
    rng: np.random.Generator,
) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=updates, pct_start=0.1)
    losses = []
    for update in range(1, updates + 1):
        loss = batch_loss(network, reader, batches[rng.integers(len(batches))], wordings, rng)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1, foreach=True)
        optimizer.step()
        schedule.step()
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
