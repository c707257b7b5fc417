"""Label 300 camera-trap frames as a project asks, and score the rest in piles of several sizes.

    python -m benchmarks.piles.camera_traps WORK [--model M]

The frames are from Böhner et al.'s camera_trap_workflow. They are model-labelled, by its authors' own classifier.
"""

import argparse
import csv
import tempfile
from pathlib import Path, PurePosixPath

import numpy as np

import handful
from benchmarks.default_model.download import cloned
from handful_training.export.card import markdown_table

REPOSITORY, COMMIT = "hannaboe/camera_trap_workflow", "3be5edfcf7c74d0d4dc661141b836873820ea7b3"
FRAMES, TABLES = "data/images_renamed/vestre_jakobselv", "data/automatic_classification"
SPECIES = {"1": "empty", "3": "vole", "5": "lemming", "7": "stoat"}
ROUND, LABELS, PILES = 10, (20, 30, 40, 60), (1, 16, 64, 256, 300)


def write_frames(work: Path) -> dict[str, str]:
    """Into WORK/camera-traps. Returns each frame's label."""
    git, truth = cloned(REPOSITORY, work / "clones"), {}
    for table in git("ls-tree", "-r", "--name-only", COMMIT, TABLES).decode().splitlines():
        rows = csv.DictReader(git("show", f"{COMMIT}:{table}").decode().splitlines(), delimiter=" ")
        truth |= {row["filename"]: SPECIES[row["guess1"]] for row in rows}
    (work / "camera-traps").mkdir(exist_ok=True)
    for path in map(PurePosixPath, git("ls-tree", "-r", "--name-only", COMMIT, FRAMES).decode().splitlines()):
        if path.name in truth and not (file := work / "camera-traps" / path.name).exists():
            file.write_bytes(git("show", f"{COMMIT}:{path}"))
    return truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", default="default", help="a name or a folder")
    options = parser.parse_args()
    truth, folder = write_frames(options.work), options.work / "camera-traps"
    model, rows = handful.load(options.model, cache=True), []
    features = model.embed(folder)
    with tempfile.TemporaryDirectory() as scratch, handful.Project(Path(scratch, "p"), folder, model=model) as project:
        while len(project.labels) < max(LABELS):
            project.label({name: truth[name] for name in project.suggest(ROUND)})
            if len(labels := project.labels) in LABELS:
                classifier = model.adapt(features[list(labels)], labels=list(labels.values()))
                rest = np.random.default_rng(0).permutation([name for name in features.names if name not in labels])
                cells = []
                for size in PILES:
                    results = [classifier.predict(features[rest[at : at + size]]) for at in range(0, len(rest), size)]
                    cells.append(np.mean([row.label == truth[row.name] for result in results for row in result]))
                rows.append([str(len(labels)), *(f"{100 * cell:.1f}" for cell in cells)])
    print(markdown_table(["Labels", *(f"Piles of {size}" for size in PILES[:-1]), "One pile"], rows))


if __name__ == "__main__":
    main()
