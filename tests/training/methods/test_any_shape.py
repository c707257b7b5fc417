"""The default model's design: the kernel head, the view gates and the set critic."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge

from handful.core.errors import SettingsError
from handful_training.model.learner import LearnerConfig
from handful_training.parts.component import Layout
from handful_training.parts.modulation import Modulation
from handful_training.parts.task import TaskTensors
from tests.training.methods import tiny

LAYOUT = Layout((15,), ways=3, shots=2, targets=6)
SECTIONS = {
    "backbone": {"kind": "kernel-head", "views": 3},
    "modulator": {"kind": "caml-views", "size": 4, "distillation": 1.0, "dropout": 0},
    "inner": {"kind": "maml++", "steps": 2},
    "critic": {"kind": "set", "steps": 2, "width": 6},
}
shapes = given(shots=st.lists(st.integers(1, 4), min_size=2, max_size=6), targets=st.integers(1, 9))


def new_learner():
    """In float64, and nudged off its start, where many layers are zero."""
    torch.manual_seed(0)
    learner = LearnerConfig(**SECTIONS).build(LAYOUT).double()
    with torch.no_grad():
        for weight in learner.parameters():
            weight.add_(0.1 * torch.randn_like(weight))
    return learner


def new_task(shots, targets):
    random = torch.Generator().manual_seed(0)
    labels = torch.eye(len(shots), dtype=torch.float64).repeat_interleave(torch.tensor(shots), 0)
    support, target = torch.randn(len(labels) + targets, 15, generator=random).double().split([len(labels), targets])
    truth = torch.arange(targets) % (len(shots) + 1) - 1
    return TaskTensors(support, labels, target, truth, torch.zeros(len(labels), dtype=torch.bool), noise=torch.ones(4))


@pytest.fixture(scope="module")
def learner():
    return new_learner().eval()


def test_meta_gradients_match_finite_differences():
    learner, task = new_learner(), new_task([1, 3, 2], 8)

    def loss(model):
        # Without the doubt's loss, which by design reaches only its own layers.
        auxiliary_loss = model.modulate(task.support, task.support_labels).auxiliary_loss
        return model.objective.score(tiny.answer(model, task), task, tiny.EARLY) + auxiliary_loss

    for name, gradient in tiny.gradients(learner, loss(learner)).items():
        if name.startswith("backbone.doubt_head"):
            continue
        direction, losses = torch.randn_like(gradient), []
        for sign in (1, -1):
            with tiny.nudged(learner, {name: sign * 1e-6 * direction}):
                losses.append(loss(learner).item())
        expected = (gradient * direction).sum().item()
        assert (losses[0] - losses[1]) / 2e-6 == pytest.approx(expected, rel=1e-4, abs=1e-8), name


@settings(max_examples=20)
@shapes
def test_reordering_only_reorders_the_answer(learner, shots, targets):
    task = new_task(shots, targets)
    rows, classes, pile = map(torch.randperm, (sum(shots), len(shots), targets))
    shuffled = task._replace(
        support=task.support[rows], support_labels=task.support_labels[rows][:, classes], target=task.target[pile]
    )
    first, second = tiny.answer(learner, task), tiny.answer(learner, shuffled)
    torch.testing.assert_close(second.after, first.after[pile][:, classes])
    torch.testing.assert_close(second.unknown, first.unknown[pile])


@settings(max_examples=10)
@shapes
def test_before_the_critic_a_target_ignores_the_others(learner, shots, targets):
    task = new_task(shots, targets + 1)
    alone, crowded = tiny.answer(learner, task._replace(target=task.target[:1])), tiny.answer(learner, task)
    torch.testing.assert_close(alone.before, crowded.before[:1])
    torch.testing.assert_close(alone.unknown_before, crowded.unknown_before[:1])
    assert not torch.allclose(alone.after, crowded.after[:1])


def test_identical_images_give_finite_answers_and_gradients():
    learner, task = new_learner().float(), new_task([1, 2], 3)
    same = TaskTensors(torch.ones(3, 15), task.support_labels.float(), torch.ones(3, 15), *task[3:])
    assert all(each.isfinite().all() for each in tiny.answer(learner, same) if each is not None)
    assert all(each.isfinite().all() for each in tiny.gradients(learner, learner.loss(same, tiny.EARLY)[0]).values())


def test_held_out_scores_are_those_of_refitting_without_each_image(learner):
    task = new_task([3, 3], 1)
    _, context = learner.backbone.start(task.support, task.support_labels, Modulation())
    noisy_kernel, labels = context.precision.inverse().detach().numpy(), task.support_labels.numpy()
    for row in range(6):
        rest = [other for other in range(6) if other != row]
        refit = KernelRidge(alpha=0, kernel="precomputed").fit(noisy_kernel[rest][:, rest], labels[rest])
        assert context.held_out[row].tolist() == pytest.approx(refit.predict(noisy_kernel[[row]][:, rest])[0])


def test_the_knowledge_graph_moves_only_after_an_update():
    learner, task = new_learner(), new_task([2, 2, 1], 4)
    nodes = learner.modulator.graph.nodes
    before = nodes.clone()
    learner.loss(task, tiny.EARLY)[0].backward()
    assert nodes.grad is None and torch.equal(nodes, before)
    learner.after_update([task])
    assert not torch.equal(nodes, before)


def test_without_support_steps_the_influence_gives_the_ridge_regression():
    torch.manual_seed(0)
    learner = LearnerConfig(backbone=SECTIONS["backbone"], inner="none").build(LAYOUT).double().eval()
    task = new_task([3, 1, 2], 4)
    state = learner.adapt(task.support, task.support_labels)
    prediction = learner.predict(state, task.target)
    noisy_kernel = state["context.precision"].inverse().detach()
    ridge = KernelRidge(alpha=0, kernel="precomputed").fit(noisy_kernel, task.support_labels)
    expected = ridge.predict(prediction.influence.detach() @ noisy_kernel)
    torch.testing.assert_close(prediction.after, state["adapted.dual"].max() * torch.from_numpy(expected))
    assert not learner.inner.state_dict()


@pytest.mark.parametrize("where", [{"temperature": 2}, {"critic": SECTIONS["critic"] | {"temperature": 2}}])
def test_the_temperature_divides_the_logits_outside_training(learner, where):
    warm, task = LearnerConfig(**SECTIONS | where).build(LAYOUT).double(), new_task([2, 1], 3)
    warm.load_state_dict(learner.state_dict())
    expected = tiny.answer(learner, task)
    torch.testing.assert_close(tiny.answer(warm, task), expected)
    halved = expected._replace(before=expected.before / 2, after=expected.after / 2)
    torch.testing.assert_close(tiny.answer(warm.eval(), task), halved)


def test_the_objective_is_the_critics_unless_the_config_names_one():
    def loss(**sections):
        torch.manual_seed(0)
        return LearnerConfig(**SECTIONS | sections).build(LAYOUT).double().loss(new_task([2, 2], 8), tiny.EARLY)[0]

    assert loss() == loss(objective="open-set") != loss(objective="targets")
    assert (
        loss() != loss(critic=SECTIONS["critic"] | {"balance": 1}) == loss(objective={"kind": "open-set", "balance": 1})
    )


def test_calibration_evens_out_the_channels():
    head = new_learner().backbone
    classes = [100 * number + torch.randn(500, 15).double() * torch.linspace(5, 10, 15) for number in range(3)]
    head.calibrate(classes)
    assert head.standardise(classes[0]).std(0).tolist() == pytest.approx([1] * 15, abs=0.15)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"backbone": {"kind": "kernel-head", "views": 4}}, "not 4 equal views"),
        ({"backbone": tiny.HEAD}, "gates the backbone"),
        ({"backbone": tiny.HEAD, "modulator": {"kind": "none"}}, "reads the backbone"),
    ],
)
def test_parts_that_do_not_fit_are_named(change, message):
    with pytest.raises(SettingsError, match=message):
        LearnerConfig(**SECTIONS | change).build(LAYOUT)
