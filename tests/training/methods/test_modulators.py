import itertools
import math

import pytest
import torch
from torch import nn

from handful_training.modulators.autoencoder import GruCell
from handful_training.modulators.distillation import info_nce, summed_negatives
from handful_training.modulators.embedders import ResponseNorm
from handful_training.modulators.knowledge_graph import KnowledgeGraph
from tests.training.methods import tiny


@pytest.mark.parametrize("alpha", [0.0, 0.2])
def test_the_knowledge_graph_moves_only_by_ema(alpha):
    learner = tiny.learner("caml", modulator={"alpha": alpha})
    tasks = [tiny.task(learner, seed) for seed in range(2)]
    graph = learner.modulator.graph
    start = graph.nodes.clone()
    sum(learner.loss(task, tiny.EARLY)[0] for task in tasks).backward()
    torch.optim.Adam(learner.parameters(), lr=0.01).step()
    assert torch.equal(graph.nodes, start)

    prototypes = [learner.modulator.embedder(task.support).view(3, 2, -1).mean(1) for task in tasks]
    passed = sum(graph(each)[1] for each in prototypes) / 2
    learner.after_update(tasks)
    torch.testing.assert_close(graph.nodes, alpha * passed + (1 - alpha) * start)
    assert not graph.nodes.requires_grad


def test_arml_learns_its_graph_by_gradient():
    learner = tiny.learner("arml")
    assert tiny.gradients(learner, learner.loss(tiny.task(learner), tiny.EARLY)[0])["modulator.graph.nodes"].any()


@pytest.mark.parametrize("messages_at_test", [False, True])
def test_caml_reads_its_graph_at_test_only_when_asked(messages_at_test):
    learner = tiny.learner("caml", modulator={"messages_at_test": messages_at_test}).eval()
    task = tiny.task(learner)
    first = tiny.answer(learner, task).after
    learner.modulator.graph.nodes.add_(1)
    assert torch.equal(tiny.answer(learner, task).after, first) != messages_at_test


@pytest.mark.parametrize("ways", [2, 5])
@torch.no_grad()
def test_message_passing_follows_the_super_graph(ways):
    torch.manual_seed(0)
    graph, prototypes = KnowledgeGraph(size=6, nodes=4), torch.randn(ways, 6)
    nodes = torch.cat([prototypes, graph.nodes])
    adjacency = torch.eye(len(nodes))
    for edges, members in ((graph.prototype_edges, range(ways)), (graph.node_edges, range(ways, len(nodes)))):
        for i, j in itertools.permutations(members, 2):
            adjacency[i, j] = edges.score((nodes[i] - nodes[j]).abs()).sigmoid()
    adjacency[:ways, ways:] = (-(torch.cdist(prototypes, graph.nodes) ** 2) / 16).softmax(1)
    adjacency[ways:, :ways] = adjacency[:ways, ways:].T
    expected = graph.message(adjacency.sum(1).diag().inverse() @ adjacency @ nodes).tanh()
    torch.testing.assert_close(torch.cat(graph(prototypes)), expected)


def test_distillation_losses_on_a_worked_example():
    encoding, enriched = torch.tensor([2.0, 0.0]), torch.tensor([3.0, 4.0])  # a cosine of 0.6
    prototypes = torch.tensor([[5.0, 0.0], [4.0, 3.0]])  # a cosine of 0.8
    positive = math.exp(0.6)
    for loss, negative in ((summed_negatives, math.exp(2 + 2 * 0.8)), (info_nce, 2 * math.exp(0.8))):
        assert loss(encoding, enriched, prototypes).item() == pytest.approx(-math.log(positive / (positive + negative)))


def test_caml_gates_every_adapted_element():
    learner = tiny.learner("caml")
    task = tiny.task(learner)
    modulation = learner.modulate(task.support, task.support_labels)
    gates, (weights, _) = modulation.gates, learner.backbone.start(task.support, task.support_labels, modulation)
    for name, initial in learner.backbone.initial.items():
        assert gates[name].shape == initial.shape
        assert ((gates[name] > 0) & (gates[name] < 1)).all()
        torch.testing.assert_close(weights[name], initial * gates[name])


def test_the_gru_cell_is_torchs():
    ours, reference = GruCell(3, 4), nn.GRUCell(3, 4)
    ours.from_input.load_state_dict({"weight": reference.weight_ih, "bias": reference.bias_ih})
    ours.from_state.load_state_dict({"weight": reference.weight_hh, "bias": reference.bias_hh})
    item, state = torch.randn(3), torch.randn(4)
    torch.testing.assert_close(ours(item, state), reference(item, state))


def test_response_norm_is_torchs():
    maps = 30 * torch.randn(2, 12, 3, 3)
    torch.testing.assert_close(ResponseNorm(12)(maps), nn.functional.local_response_norm(maps, 9, alpha=0.001))
