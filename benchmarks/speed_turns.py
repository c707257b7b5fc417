"""What speed_trunks.py and speed_runtimes.py share: trunks that take turns on the same images, and their scores."""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import stats

import handful
from handful.bundle.manifest import EMBED_FILE
from handful.bundle.trunk import embed_graph
from handful.features.rows import HeldRow
from handful.inputs import list_classes
from handful.onnx.graph import Graph
from handful_training.recipes.config import Config

WAYS, SHOTS = 5, 2
Trunk = Callable[[np.ndarray], np.ndarray]
"""uint8 pixels [n, size, size, 3] to features [n, width]."""


@dataclass
class Turns:
    """CPU seconds for each class of images, and features [classes, images, width] for each set."""

    seconds: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    features: dict[str, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))

    def timed(self, name: str, work: Callable[..., np.ndarray], *arguments: object) -> np.ndarray:
        start = time.process_time()
        outcome = work(*arguments)
        self.seconds[name].append(time.process_time() - start)
        return outcome

    def speed_up(self, name: str, over: str, *, with_decoding: bool = False) -> str:
        """The median and the quartiles."""
        shared = np.multiply(self.seconds["decoding"], with_decoding)
        ratios = (shared + self.seconds[over]) / (shared + self.seconds[name])
        return "{:.2f} ({:.2f} to {:.2f})".format(*np.percentile(ratios, [50, 25, 75]))

    def error(self, name: str) -> float:
        """The distance from the whole trunk's float32 features, as a share of that between two images of one set."""
        squares = []
        for exact, rounded in zip(self.features["float32"], self.features[name], strict=True):
            exact = exact[:, 0]
            squares.append(np.mean((rounded[:, 0] - exact) ** 2) / (2 * exact.var(0, ddof=1).mean()))
        return float(np.sqrt(np.mean(squares)))


def parser_of(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder of sets, each of class folders")
    parser.add_argument("--model", default="default")
    parser.add_argument("--images", type=int, default=20, help="of each class")
    parser.add_argument("--tasks", type=int, default=30, help="for each set")
    return parser


def own_graph(model: handful.Model) -> Path:
    return model.pipeline.encoder.graph_file(cuda=False)


@cache
def whole_graph(model: handful.Model, precision: str, size: int | None = None) -> Path:
    """The model's trunk without any merging of tokens, for images of its own size or of another."""
    bundle, size = model.pipeline.bundle, size or model.pipeline.encoder.size
    config = Config.model_validate(bundle.manifest.config).trunk
    with TemporaryDirectory() as folder:
        trunk = config.model_copy(update={"precision": precision, "merging": False}).write(
            size, Path(folder, EMBED_FILE)
        )
        return embed_graph(Path(folder), trunk, cuda=False, cache=model.pipeline.settings.cache, size=size)


def in_onnx_runtime(path: Path) -> Trunk:
    graph = Graph(path, "cpu", threads=1, fixed_shapes=True)
    return lambda images: np.concatenate([graph.run({"pixels": each[None]})["features"].numpy() for each in images])


def decoded(model: handful.Model, sources: list) -> np.ndarray:
    encoder = model.pipeline.encoder
    return np.stack([encoder.decode(source).reshape(encoder.size, encoder.size, 3) for source in sources])


def take_turns(model: handful.Model, trunks: dict[str, Trunk], options: argparse.Namespace) -> Turns:
    """The float32 trunk reads the first image of each class."""
    turns, exact = Turns(), in_onnx_runtime(whole_graph(model, "float32"))
    for trunk in trunks.values():
        trunk(np.zeros((options.images, *[model.pipeline.encoder.size] * 2, 3), np.uint8))
    for folder in sorted(options.data.glob("*/")):
        rows = defaultdict(list)
        for sources in list(list_classes(folder).values())[:WAYS]:
            pixels = turns.timed("decoding", decoded, model, sources[: options.images])
            rows["float32"].append(exact(pixels[:1]))
            for name, trunk in trunks.items():
                rows[name].append(turns.timed(name, trunk, pixels))
        for name, of_classes in rows.items():
            turns.features[name].append(np.stack(of_classes))
    return turns


Labeller = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""From the examples' features, their labels and the targets' features, to the targets' labels."""


def head_of(model: handful.Model) -> Labeller:
    record = model.pipeline.encoder.record

    def features(rows: np.ndarray) -> handful.Features:
        return handful.Features(record, list(map(str, range(len(rows)))), [HeldRow(row, record) for row in rows])

    return lambda shown, labels, asked: np.array(
        model.adapt_and_predict(features(shown), features(asked), labels=labels).labels
    )


def accuracies(label: Labeller, examples: list[np.ndarray], targets: list[np.ndarray], tasks: int) -> np.ndarray:
    """In percent, for each set. The tasks are the same in every call."""

    def of_tasks(shown: np.ndarray, asked: np.ndarray) -> Iterator[float]:
        random, (ways, images, width) = np.random.default_rng(0), shown.shape
        for _ in range(tasks):
            support, target = np.split(random.permutation(images), [SHOTS])
            labels, truth = (np.arange(ways).repeat(len(rows)) for rows in (support, target))
            answers = label(shown[:, support].reshape(-1, width), labels, asked[:, target].reshape(-1, width))
            yield 100 * np.mean(answers == truth)

    return np.array([np.mean(list(of_tasks(*pair))) for pair in zip(examples, targets, strict=True)])


def difference(scores: np.ndarray, others: np.ndarray) -> str:
    """With its 95% interval over the sets."""
    gaps = scores - others
    return f"{gaps.mean():+.2f} ± {stats.sem(gaps) * stats.t.ppf(0.975, len(gaps) - 1):.2f}"
