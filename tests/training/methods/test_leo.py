"""LEO against the paper's first algorithm, written out in NumPy with gradients by hand."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import norm
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize
from torch.distributions import Normal, kl_divergence

from handful.core.errors import SettingsError
from handful_training.contracts import small_learner
from tests.training.methods import tiny

WAYS, SHOTS, WIDTH, CODE = 3, 2, 7, 4


def by_hand(learner, task, training):
    """The targets' logits, the codes' means and deviations, and how far the steps moved the codes."""
    weights = {name: weight.detach().numpy() for name, weight in learner.named_parameters()}
    features, labels = 3 * normalize(torch.cat([task.support, task.target])), task.support_labels.numpy()
    dropped, for_codes, for_classifier = np.split(task.noise.numpy(), np.cumsum([features.size, WAYS * CODE]))
    if training:
        features = np.where(dropped.reshape(features.shape) < 0.2, 0, features / 0.8)
    support, target = np.split(features, [WAYS * SHOTS])
    encoded = support @ weights["backbone.encoder.weight"].T

    def relation(one, other):
        first, second, third = (weights[f"backbone.relation.{layer}.weight"] for layer in (0, 2, 4))
        return third @ (second @ (first @ np.r_[one, other]).clip(0)).clip(0)

    classes = encoded.reshape(WAYS, SHOTS, CODE)
    outputs = np.array([np.mean([relation(a, b) for a in members for b in encoded], 0) for members in classes])
    means, deviations = outputs[:, :CODE], (np.exp(outputs[:, CODE:]) - 1).clip(1e-10)
    codes = first_codes = means + training * deviations * norm.ppf(for_codes).reshape(WAYS, CODE)
    to_means, to_spreads = np.split(weights["backbone.decoder.weight"], 2)
    noise = training * norm.ppf(for_classifier).reshape(WAYS, WIDTH)

    def spread(codes):
        return np.exp(codes @ to_spreads.T) - 1 + np.sqrt(2 / (WIDTH + WAYS))

    def decoded(codes):
        return codes @ to_means.T + spread(codes).clip(1e-10) * noise

    def gradient(classifier):
        return (softmax(support @ classifier.T, 1) - labels).T @ support / SHOTS

    for _ in range(2):
        slope = gradient(decoded(codes))
        through_spread = (slope * noise * (spread(codes) > 1e-10) * np.exp(codes @ to_spreads.T)) @ to_spreads
        codes = codes - weights["inner.code_rates"] * (slope @ to_means + through_spread)
    classifier = decoded(codes) - weights["inner.fine_tuning_rates"] * gradient(decoded(codes))
    return target @ classifier.T, means, deviations, codes - first_codes


@pytest.fixture
def learner():
    penalties = {"divergence": 0.2, "encoder_penalty": 0.3, "orthogonality": 0.5}
    learner = tiny.learner(tiny.LEO, backbone=penalties).double()
    for rates in learner.inner.parameters():
        rates.data *= torch.rand_like(rates)
    return learner


def test_an_answer_decodes_the_mean_codes_after_both_loops(learner):
    task = tiny.task(learner.eval())
    np.testing.assert_allclose(tiny.answer(learner, task).after.detach(), by_hand(learner, task, training=False)[0])


def test_the_training_loss_samples_and_adds_the_three_penalties(learner):
    task = tiny.task(learner)
    logits, means, deviations, moves = map(torch.from_numpy, by_hand(learner, task, training=True))
    correlations = cosine_similarity(learner.backbone.decoder.weight.detach().T)
    expected = (
        torch.nn.functional.cross_entropy(logits, task.target_labels)
        + 0.2 * kl_divergence(Normal(means, deviations), Normal(0, 1)).mean()
        + 0.3 * moves.square().mean()
        + 0.5 * np.square(correlations - np.eye(CODE)).mean()
    )
    torch.testing.assert_close(learner.loss(task, tiny.EARLY)[0], expected)


def test_the_critic_moves_both_the_codes_and_the_classifier():
    learner = tiny.learner("leo-sca")
    gradients = tiny.gradients(learner, learner.loss(tiny.task(learner), tiny.EARLY)[0])
    assert gradients["critic.rates.codes"].any() and gradients["critic.rates.offsets"].any()


@pytest.mark.parametrize(
    ("layout", "tables", "message"),
    [
        (tiny.PIXELS, tiny.LEO, r"add a \[trunk\]"),
        (tiny.FEATURES, {"inner": "leo"}, 'set backbone.kind = "leo"'),
        (tiny.FEATURES, tiny.LEO | {"modulator": tiny.CAML}, "gate"),
    ],
)
def test_parts_that_do_not_fit_are_refused(layout, tables, message):
    with pytest.raises(SettingsError, match=message):
        small_learner(layout, **tables)
