"""Sort photos of clothes by colour, whatever the garment, beside a colour histogram.

python -m benchmarks.piles.colour WORK [--model M] [--tasks N]
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import handful
from benchmarks.accuracy_report import shown_mean
from benchmarks.default_model.download import SetSource, download
from benchmarks.piles.scoring import accuracy, logistic, scores, through
from handful_training.data.episodes import Mix, episodes
from handful_training.data.sets import find_sets
from handful_training.export.card import markdown_table

CLOTHES = SetSource(
    role="test",
    repository="robotickle/keras-multi-label",
    commit="d10cb1ff180a3793cc70f7d4b8126c4ee105519d",
    pattern=r"dataset/(?P<label>black|blue|red)_\w+/[^/]+\.jpg",
    credit="Jeans, dresses and shirts in three colours, from the repository",
    licence="not trained on",
    per_class=80,
)
SHOTS, BINS, C = (1, 3, 10), 6, 100


def histogram(file: Path) -> np.ndarray:
    with Image.open(file) as image:
        pixels = np.asarray(image.convert("RGB").resize((64, 64))).reshape(-1, 3)
    return np.sqrt(np.histogramdd(pixels, BINS, [(0, 256)] * 3)[0].ravel() / len(pixels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", default="default", help="a name or a folder")
    parser.add_argument("--tasks", type=int, default=100)
    options = parser.parse_args()

    if not (folder := options.work / "clothes-by-colour").exists():
        download(CLOTHES, folder, options.work / "clones")
    (clothes,), model, rows = find_sets(folder), handful.load(options.model, cache=True), []
    files = [source.content for source in clothes.images]
    features, histograms = model.embed(files), np.stack([histogram(file) for file in files])
    for shots in SHOTS:
        tasks = list(episodes(clothes.class_rows, shots, Mix.SKEWED, ways=len(clothes.classes), count=options.tasks))
        ours = scores(through(model), [[(features, task) for task in tasks]], accuracy)[0]
        fits = ((logistic(C).fit(histograms[task.support], task.support_labels), task) for task in tasks)
        theirs = np.array([[accuracy(fit.predict(histograms[task.target]), task.target_labels) for fit, task in fits]])
        rows.append([str(shots), shown_mean(theirs), shown_mean(ours), shown_mean(ours - theirs, "+")])
    print(markdown_table(["Examples a class", "Regression on a histogram", options.model, "Lead"], rows))


if __name__ == "__main__":
    main()
