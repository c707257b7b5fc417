"""Meta-training speed: one meta-gradient of a batch of tasks, on random pixels.

python benchmarks/meta_speed.py higher      second-order MAML, beside the `higher` library (pip install higher)
python benchmarks/meta_speed.py high-end    SCA's High-End network, adapting its head or all of its layers

The contenders take turns, and a ratio is the mean of the rounds' ratios. On a CPU the clock is the process's time
on one thread, so other work on the machine disturbs it little.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from handful.render.text import aligned
from handful_training.backbones.conv4 import BLOCKS, Conv4
from handful_training.evaluation.report import estimate
from handful_training.model.learner import Learner
from handful_training.parts.task import Stage, TaskTensors
from handful_training.recipes.config import Config, load_config

Contenders = dict[str, Callable[[], Tensor]]
"""Each takes a meta-gradient and returns the summed loss. The first is the reference."""

PROGRESS = Stage(epoch=0, epochs=100)


def random_tasks(config: Config, device: str) -> list[TaskTensors]:
    shape, ways, shots, targets, _ = config.tasks.layout((config.data.size, config.data.size, 3))
    pixels = partial(torch.randint, 256, dtype=torch.uint8)
    labels = torch.eye(ways).repeat_interleave(shots, 0)
    rest = (torch.arange(targets) % ways, torch.zeros(ways * shots, dtype=torch.bool))
    tasks = [
        (pixels((ways * shots, *shape)), labels, pixels((targets, *shape)), *rest)
        for _ in range(config.train.tasks_per_update)
    ]
    return [TaskTensors(*(tensor.to(device) for tensor in task)) for task in tasks]


def new_learner(config: Config, device: str) -> Learner:
    return config.new_learner((config.data.size, config.data.size, 3)).to(device)


def meta_gradient(loss: Callable[[TaskTensors], Tensor], batches: list[TaskTensors]) -> Tensor:
    total = torch.zeros((), device=batches[0].support.device)
    for batch in batches:
        summed = loss(batch).sum()
        summed.backward()
        total += summed.detach()
    return total


def our_loss(learner: Learner, task: TaskTensors) -> Tensor:
    return learner.loss(task, PROGRESS)[0]


def higher_loss(learner: Learner) -> Callable[[TaskTensors], Tensor]:
    """The same network, weights and steps, written the way that `higher` documents."""
    import higher

    backbone = learner.backbone
    assert isinstance(backbone, Conv4)
    strided, filters = backbone.config.downsample == "stride", backbone.config.filters
    adapted: dict[str, nn.Module] = {}
    layers: list[nn.Module] = []
    for block in range(BLOCKS):
        conv = nn.Conv2d(filters if block else backbone.pixels.channels, filters, 3, 2 if strided else 1, padding=1)
        adapted[f"conv{block}"] = conv
        layers += [conv, nn.BatchNorm2d(filters, track_running_stats=False), nn.ReLU()]
        layers += [] if strided else [nn.MaxPool2d(2)]
    layers += [nn.AdaptiveAvgPool2d(1)] if backbone.config.readout == "average" else []
    adapted["output"] = nn.Linear(*reversed(backbone.adapted["output_weight"]))
    network = nn.Sequential(*layers, nn.Flatten(), adapted["output"]).to(backbone.pixels.mean.device)
    for name, layer in adapted.items():
        layer.load_state_dict({part: backbone.initial[f"{name}_{part}"] for part in ("weight", "bias")})
    rate = learner.inner.rates(0)["output_weight"]
    optimizer = torch.optim.SGD(nn.ModuleDict(adapted).parameters(), lr=rate)

    def loss(task: TaskTensors) -> Tensor:
        support = backbone.pixels(task.support)
        with higher.innerloop_ctx(network, optimizer, copy_initial_weights=False) as (model, steps):
            for _ in range(learner.inner.steps):
                steps.step(nn.functional.cross_entropy(model(support), task.support_labels))
            return nn.functional.cross_entropy(model(backbone.pixels(task.target)), task.target_labels)

    return loss


def beside_higher(device: str, overrides: list[str]) -> Iterator[tuple[str, int, Contenders]]:
    for name in ("maml-omniglot-5w1s", "maml-mini-imagenet-5w1s"):
        config = load_config(name, overrides)
        learner, tasks = new_learner(config, device), random_tasks(config, device)
        stacked = [TaskTensors(*map(torch.stack, zip(*tasks, strict=True)))]
        mapped = torch.func.vmap(partial(our_loss, learner))
        contenders: Contenders = {
            "higher": partial(meta_gradient, higher_loss(learner), tasks),
            "handful": partial(meta_gradient, partial(our_loss, learner), tasks),
            "handful, vmap": partial(meta_gradient, mapped, stacked),
        }
        if device == "cuda":
            contenders["handful, vmap and compile"] = partial(meta_gradient, torch.compile(mapped), stacked)
        theirs, *ours = (contender() for contender in contenders.values())
        for loss in ours:
            torch.testing.assert_close(loss, theirs, rtol=0.02, atol=0)
        yield name, len(tasks), contenders


def head_against_all(device: str, overrides: list[str]) -> Iterator[tuple[str, int, Contenders]]:
    for name in ("mamlpp-mini-imagenet-5w1s-high-end", "mamlpp-mini-imagenet-5w5s-high-end"):
        contenders: Contenders = {}
        for label, adapt in (("all layers", "all"), ("head only", "head")):
            config = load_config(name, [*overrides, f"backbone.adapt={adapt}", "train.tasks_per_update=1"])
            loss = partial(our_loss, new_learner(config, device))
            contenders[label] = partial(meta_gradient, loss, random_tasks(config, device))
            contenders[label]()
        yield name, 1, contenders


def seconds(contender: Callable[[], Tensor], device: str) -> float:
    clock = time.perf_counter if device == "cuda" else time.process_time
    start = clock()
    contender().item()
    if device == "cuda":
        torch.cuda.synchronize()
    return clock() - start


def race(name: str, tasks: int, contenders: Contenders, device: str, rounds: int) -> list[dict[str, Any]]:
    times = np.array([[seconds(each, device) for each in contenders.values()] for _ in range(rounds)])
    return [
        {
            "config": name,
            "contender": label,
            "tasks_per_second": tasks / own.mean(),
            "ratio": estimate(times[:, 0] / own),
        }
        for label, own in zip(contenders, times.T, strict=True)
    ]


def main() -> None:
    # Each comparison runs its contenders once before it yields them, which warms them up.
    comparisons = {"higher": beside_higher, "high-end": head_against_all}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("comparison", choices=comparisons)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change the configs")
    parser.add_argument("--json", type=Path, help="also write the results here")
    args = parser.parse_args()

    torch.set_num_threads(1)
    settings = comparisons[args.comparison](args.device, args.set)
    results = [row for setting in settings for row in race(*setting, args.device, args.rounds)]
    rows = [["config", "contender", "tasks a second", "times as fast (95% interval)"]]
    for row in results:
        ratio = f"{row['ratio']['mean']:.2f} ± {row['ratio']['interval']:.2f}"
        rows.append([row["config"], row["contender"], f"{row['tasks_per_second']:.2f}", ratio])
    print(*aligned(rows), sep="\n")
    if args.json:
        args.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
