"""Find flaws from 8 good examples, with `detail` and with the nearest-patch script.

    python -m benchmarks.defects WORK [--role validation|test] [--tasks N] [--no-peer] [--turned]

The script is DINOv2-S in PyTorch, in float32, on the pixels that `detail` gets, since it too gains from long frames. An
image's score is the mean distance of the 1% of its patches that are farthest from any good one. Intervals are 95%, over
the tasks' draws of examples.
"""

import argparse
import copy
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy import ndimage, stats
from sklearn.metrics import roc_auc_score

import handful
from benchmarks.defect_sets import SETS, prepared
from handful.core.settings import Settings
from handful.heads.base import Head
from handful.heads.patches import PatchHead
from handful.images.decoder import decode
from handful.inputs import Source
from handful.onnx.graph import place
from handful_training.export.card import markdown_table
from handful_training.trunks.records import DINOV2_SMALL

GOOD, DEFECTIVE, PEER_SIZE = 8, 2, 448
PEER_BLOCKS = {"Peer, last block": 12, "Peer, block 8": 8}
"""Block 8 was the best on the validation sets."""


class Peer:
    def __init__(self) -> None:
        from transformers import AutoModel

        self.network = AutoModel.from_pretrained(DINOV2_SMALL.source.repository, revision=DINOV2_SMALL.source.revision)

    @torch.no_grad()
    def patches(self, path: Path) -> torch.Tensor:
        """[blocks, patches, width]"""
        image = decode(Source(path.name, path), PEER_SIZE, Settings(), long_frames=True)
        pixels = torch.tensor((image / 255 - DINOV2_SMALL.mean) / DINOV2_SMALL.deviation).float().permute(2, 0, 1)
        states = self.network(pixels[None], output_hidden_states=True).hidden_states
        tokens = torch.cat([self.network.layernorm(states[block])[:, 1:] for block in PEER_BLOCKS.values()])
        return torch.nn.functional.normalize(tokens, dim=2)

    @staticmethod
    def score(patches: torch.Tensor, memory: torch.Tensor) -> float:
        return (1 - (patches @ memory.T).amax(1)).topk(len(patches) // 100)[0].mean().item()


def peak_is_on_flaw(heat: np.ndarray, mask: Path) -> bool:
    """Or in a cell beside it."""
    cells = np.asarray(Image.open(mask).convert("F").resize(heat.shape[::-1], Image.Resampling.BOX)) > 0
    return bool(ndimage.binary_dilation(cells, np.ones((3, 3))).flat[heat.argmax()])


def without_turns(head: Head) -> Head:
    """Each of its learned maps leaves a patch as it is."""
    assert isinstance(head, PatchHead)
    head, name = copy.copy(head), "weights.backbone.turns"
    count, width, _ = head.weights[name].shape()
    head.weights = {name: place(np.tile(np.eye(width, dtype=np.float16), (count, 1, 1)), head.device)}
    return head


def measure(
    folder: Path, model: handful.Model, peer: Peer | None, tasks: int, turn: bool
) -> Iterator[tuple[str, float]]:
    good, defective = (sorted((folder / kind).iterdir()) for kind in ("good", "defective"))
    paths, rng, head = good + defective, np.random.default_rng(0), model.pipeline.head
    features, patches = np.asarray(model.embed(paths)), peer and torch.stack([peer.patches(path) for path in paths])
    if turn:
        images = [Image.open(path).rotate(90 * (number % 4), expand=True) for number, path in enumerate(paths)]
        turned = np.asarray(model.embed(images))
    for _ in range(tasks):
        fine, flawed = rng.permutation(len(good)), len(good) + rng.permutation(len(defective))
        shown, asked = np.r_[fine[:GOOD], flawed[:DEFECTIVE]], np.r_[fine[GOOD:], flawed[DEFECTIVE:]]
        truth, one_class = asked >= len(good), head.adapt(features[fine[:GOOD]], [0] * GOOD)
        alone = head.predict(one_class, features[asked])
        helped = head.predict(head.adapt(features[shown], [0] * GOOD + [1] * DEFECTIVE), features[asked])
        scores = {
            f"`{model.name}`": alone.unknown,
            "Without the pile": alone.unknown_before,
            "With 2 defective": helped.after[:, 1],
            "With 2 defective, without the pile": helped.before[:, 1],
        }
        if turn:
            scores["Targets turned"] = head.predict(one_class, turned[asked]).unknown
            scores["Targets turned, without the maps"] = without_turns(head).predict(one_class, turned[asked]).unknown
        for number, name in enumerate(PEER_BLOCKS if peer else ()):
            memory = patches[fine[:GOOD], number].flatten(0, 1)
            scores[name] = [peer.score(patches[row, number], memory) for row in asked]
        yield from ((name, 100 * roc_auc_score(truth, values)) for name, values in scores.items())
        is_flagged = alone.unknown > 0.5
        yield "Good flagged", 100 * is_flagged[~truth].mean()
        yield "Defective flagged", 100 * is_flagged[truth].mean()
        found = np.flatnonzero(is_flagged & truth)
        if (folder / "masks").exists() and alone.maps is not None and found.size:
            masks = [folder / "masks" / f"{paths[asked[row]].stem}.png" for row in found]
            yield "Peak on the flaw", 100 * np.mean(list(map(peak_is_on_flaw, alone.maps[found], masks)))


def race(folder: Path, name: str, peer: Peer) -> str:
    """From files to scores, with no cache."""
    shown, asked = sorted((folder / "good").iterdir())[:GOOD], sorted((folder / "defective").iterdir())[:24]
    classifier = handful.load(name).adapt({"good": shown})
    memory, ratios = torch.cat([peer.patches(path)[0] for path in shown]), []
    for some in np.array_split(asked, 3):
        start = time.perf_counter()
        classifier.predict(list(some))
        middle = time.perf_counter()
        [peer.score(peer.patches(path)[0], memory) for path in some]
        ratios.append((time.perf_counter() - middle) / (middle - start))
    return f"{np.median(ratios):.1f} times ({min(ratios):.1f} to {max(ratios):.1f}) as fast as the peer"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="a folder for the sets")
    parser.add_argument("--role", choices=["validation", "test"], default="test")
    parser.add_argument("--model", default="detail")
    parser.add_argument("--tasks", type=int, default=3, help="for each set; 0 only times the two")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--turned", action="store_true", help="also with the targets in all four quarter turns")
    options = parser.parse_args()

    folders = [prepared(name, options.work) for name in SETS if SETS[name].role == options.role]
    peer = None if options.no_peer else Peer()
    if not options.tasks:
        print(race(folders[0], options.model, peer))
        return
    model, figures = handful.load(options.model, cache=True), defaultdict(lambda: defaultdict(list))
    for folder in folders:
        for name, value in measure(folder, model, peer, options.tasks, options.turned):
            figures[name][folder.name].append(value)
    rows = []
    for name, by_set in figures.items():
        error = np.sqrt(sum(stats.sem(values) ** 2 for values in by_set.values())) / len(by_set)
        interval = stats.t.ppf(0.975, len(by_set) * (options.tasks - 1)) * error
        means = {each: np.mean(values) for each, values in by_set.items()}
        cells = [f"{means[folder.name]:.1f}" if folder.name in means else "" for folder in folders]
        rows.append([name, *cells, f"{np.mean(list(means.values())):.1f} ± {interval:.1f}"])
    print(markdown_table(["AUROC or share, %", *(folder.name for folder in folders), "Mean"], rows))


if __name__ == "__main__":
    main()
