"""Specialise on each set, and score the bundle on images and classes that were not in the archive.

    python -m benchmarks.specialising WORK [--set NAME]... [--minutes N] [--peer-seconds N]

Bundles and results are kept in WORK, so a second run does only what is new.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

import handful
from benchmarks.accuracy_report import shown_mean
from benchmarks.specialising.rivals import fine_tuned_labels, reverted
from benchmarks.specialising.sets import DIVISIONS, divided
from handful.inputs import read_targets
from handful_training.data.episodes import WAYS, Episode, Mix, episodes
from handful_training.export.card import markdown_table
from handful_training.specialising.specialise import specialise

TASKS, TIMED_IMAGES = 50, 40
OURS, RESNET = "specialised", "ResNet-18"
Marks = dict[str, list[float]]
"""For each model, its accuracy on each image or task."""


def measured(folder: Path, bundle: Path, peer_seconds: float) -> dict[str, Marks]:
    default, model = handful.load("default", device="cpu", cache=True), handful.load(bundle, device="cpu", cache=True)
    files = sorted(path for part in ("archive", "held-out", "new") for path in folder.glob(f"{part}/*/*"))
    parts, labels = (np.array([path.parts[level] for path in files]) for level in (-3, -2))
    features = model.embed(files)
    shared = features.record.narrowed(default.pipeline.head.outputs)
    general = handful.Features(shared, features.names, [row.select(shared.outputs) for row in features.rows])
    models = {
        "default": (default, general),
        OURS: (model, features),
        "the network": (model, general),
        "the whitening": (reverted(bundle, default, whitening=True), features),
        "meta-training": (reverted(bundle, default, whitening=False), features),
    }

    def marks(name: str, task: Episode) -> np.ndarray:
        model, rows = models[name]
        result = model.adapt_and_predict(rows[task.support], rows[task.target], labels=labels[task.support].tolist())
        return 100.0 * (np.array(result.labels) == labels[task.target])

    results = {"time": {OURS: _time_ratios(default, model, files[:TIMED_IMAGES])}}
    support, held_out, new = (np.flatnonzero(parts == part) for part in ("archive", "held-out", "new"))
    if len(held_out):
        results["own"] = {name: marks(name, Episode(support, support, held_out, held_out)).tolist() for name in models}
        if peer_seconds:
            guesses = fine_tuned_labels(folder / "archive", [files[row] for row in held_out], default, peer_seconds)
            results["own"][RESNET] = (100.0 * (guesses == labels[held_out])).tolist()
    if len(classes := [new[labels[new] == label] for label in np.unique(labels[new])]) > 1:
        tasks = list(episodes(classes, 1, Mix.SKEWED, ways=min(WAYS, len(classes)), count=TASKS))
        results["new"] = {name: [marks(name, task).mean() for task in tasks] for name in models}
    return results


def _time_ratios(default: handful.Model, model: handful.Model, files: list[Path]) -> list[float]:
    """Of the two trunks, which take turns."""

    def seconds(model: handful.Model, pixels: np.ndarray) -> float:
        begun = time.thread_time()
        model.pipeline.encoder.trunk.run(pixels, is_lone=False)
        return time.thread_time() - begun

    sources = read_targets(files, default.pipeline.settings)
    images = (default.pipeline.encoder.decode(source)[None] for source in sources)
    return [seconds(model, pixels) / seconds(default, pixels) for pixels in images]


def table(title: str, results: dict[str, Marks]) -> str:
    """The models' accuracies, the bundle's lead over its rivals, and what it loses without each part."""
    rivals = [name for name in ("default", RESNET) if all(name in marks for marks in results.values())]
    parts = ["the network", "the whitening", "meta-training"]
    rows = [
        [
            name,
            *(f"{np.mean(marks[each]):.1f}" for each in (*rivals, OURS)),
            *(shown_mean(np.subtract([marks[OURS]], [marks[each]]), "+") for each in rivals),
            *(f"{np.mean(marks[each]) - np.mean(marks[OURS]):+.1f}" for each in parts),
        ]
        for name, marks in results.items()
    ]
    leads, ablations = (f"Lead over {each}" for each in rivals), (f"Without {each}" for each in parts)
    return markdown_table([title, *rivals, OURS, *leads, *ablations], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--set", action="append", choices=DIVISIONS, help="default: the test sets")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument(
        "--peer-seconds", type=float, default=300, help="for fine-tuning the ResNet-18; 0 leaves it out"
    )
    options, results = parser.parse_args(), {}

    for name in options.set or [name for name, division in DIVISIONS.items() if division.role == "test"]:
        folder = divided(name, options.work)
        if not ((bundle := folder / f"bundle-{options.minutes:g}") / "manifest.json").exists():
            specialise(folder / "archive", bundle, minutes=options.minutes, device="cpu")
        if not (kept := folder / f"{bundle.name}-{options.peer_seconds:g}.json").exists():
            kept.write_text(json.dumps(measured(folder, bundle, options.peer_seconds)), encoding="utf-8")
        results[name] = json.loads(kept.read_bytes())
        print(f"{name}: {np.median(results[name]['time'][OURS]):.2f} times the default trunk's time")
        print(json.loads((bundle / "manifest.json").read_bytes())["scores"]["report"], end="\n\n", flush=True)
    for part, title in {"new": "New classes, from one example", "own": "The archive's classes"}.items():
        print(table(title, {name: each[part] for name, each in results.items() if part in each}), end="\n\n")


if __name__ == "__main__":
    main()
