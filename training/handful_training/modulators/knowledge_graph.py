"""The knowledge graph of ARML (Yao et al. 2020) and CAML (Subramanyam et al. 2022), for any number of classes."""

import torch
from torch import Tensor, nn

CROSS_TEMPERATURE = 16


class Edges(nn.Module):
    """Nodes [n, size] to edge weights [n, n]: a sigmoid of each pair's absolute difference, with no self-loops."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.score = nn.Linear(size, 1)

    def forward(self, nodes: Tensor) -> Tensor:
        index = torch.arange(nodes.shape[0], device=nodes.device)
        return self.score((nodes[:, None] - nodes).abs())[..., 0].sigmoid() * (index[:, None] != index)


class KnowledgeGraph(nn.Module):
    """Nodes that stand for earlier tasks. CAML's change only in `move_nodes`; ARML's are `learned` by gradient."""

    nodes: Tensor

    def __init__(self, size: int, nodes: int, learned: bool = False) -> None:
        super().__init__()
        initial = nn.init.xavier_uniform_(torch.empty(nodes, size))
        if learned:
            self.nodes = nn.Parameter(initial)
        else:
            self.register_buffer("nodes", initial)
        self.prototype_edges = Edges(size)
        self.node_edges = Edges(size)
        self.message = nn.Linear(size, size)
        nn.init.trunc_normal_(self.message.weight)
        nn.init.zeros_(self.message.bias)

    def forward(self, prototypes: Tensor) -> tuple[Tensor, Tensor]:
        """Pass one round of messages over the super graph. Returns the new prototypes [N, size] and nodes."""
        nodes = self.nodes
        cross = (-(prototypes[:, None] - nodes).square().sum(-1) / CROSS_TEMPERATURE).softmax(1)

        def gather(own: Tensor, within: Tensor, other: Tensor, across: Tensor) -> Tensor:
            """One block row of tanh(D^-1 A [p; h] W + b), where A = [[P, X], [X', G]] + I."""
            degree = 1 + within.sum(1, keepdim=True) + across.sum(1, keepdim=True)
            return self.message((own + within @ own + across @ other) / degree).tanh()

        return (
            gather(prototypes, self.prototype_edges(prototypes), nodes, cross),
            gather(nodes, self.node_edges(nodes), prototypes, cross.T),
        )

    @torch.no_grad()
    def move_nodes(self, passed: Tensor, alpha: float) -> None:
        """Move the nodes by `alpha` towards the mean of what message passing made of them in each task."""
        self.nodes.lerp_(passed.mean(0).to(self.nodes.dtype), alpha)
