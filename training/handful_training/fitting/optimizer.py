"""The outer optimizer, with its state as named tensors."""

import torch

from handful_training.parts.component import Tensors
from handful_training.recipes.config import TrainConfig

MIN_MATRIX_SIDE = 8
MUON_RATE_FACTOR = 2


class OuterOptimizer:
    """Adam. With `train.muon`, weight matrices take Muon's orthogonalised steps instead."""

    def __init__(self, parameters: Tensors, train_config: TrainConfig) -> None:
        matrices = {
            name: weight
            for name, weight in parameters.items()
            if train_config.muon and weight.dim() == 2 and min(weight.shape) >= MIN_MATRIX_SIDE
        }
        others = [(name, weight) for name, weight in parameters.items() if name not in matrices]
        decay = train_config.weight_decay
        self._rate_factors: dict[torch.optim.Optimizer, float] = {
            torch.optim.Adam(others, weight_decay=decay, fused=True): 1
        }
        if matrices:
            muon = torch.optim.Muon(list(matrices.items()), weight_decay=decay, adjust_lr_fn="match_rms_adamw")
            self._rate_factors[muon] = MUON_RATE_FACTOR

    def step(self, rate: float) -> None:
        for part, factor in self._rate_factors.items():
            part.param_groups[0]["lr"] = rate * factor
            part.step()

    def state(self) -> Tensors:
        return {
            f"{name}/{slot}": value
            for part in self._rate_factors
            for name, weight in zip(part.param_groups[0]["param_names"], part.param_groups[0]["params"], strict=True)
            for slot, value in part.state[weight].items()
        }

    def load(self, tensors: Tensors) -> None:
        by_weight: dict[str, Tensors] = {}
        for key, value in tensors.items():
            name, _, slot = key.rpartition("/")
            by_weight.setdefault(name, {})[slot] = value
        for part in self._rate_factors:
            names = part.param_groups[0]["param_names"]
            state = {number: by_weight[name] for number, name in enumerate(names) if name in by_weight}
            part.load_state_dict(part.state_dict() | {"state": state})
