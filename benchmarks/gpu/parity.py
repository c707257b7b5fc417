"""A model on the GPU against the same on the CPU: its features, labels and accuracy on seeded tasks.

python -m benchmarks.gpu.parity --data FOLDER_OF_SETS [--model M]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import handful
from handful_training.data.episodes import Episode, Mix, episodes
from handful_training.data.sets import ImageSet, find_sets
from handful_training.evaluation.report import estimate


def probabilities(model: handful.Model, features: np.ndarray, task: Episode) -> np.ndarray:
    adapted = model.pipeline.head.adapt(features[task.support], task.support_labels.tolist())
    return model.pipeline.head.predict(adapted, features[task.target]).after


def compare(cpu: handful.Model, gpu: handful.Model, image_set: ImageSet, tasks: int) -> Iterator[list[str]]:
    on_cpu, on_gpu = (model.pipeline.encoder.embed(image_set.images) for model in (cpu, gpu))
    for shots in (1, 5):
        right, agree, head_gap = [], [], 0.0
        for task in episodes(image_set.class_rows, shots, Mix.EVEN, count=tasks):
            theirs, ours = probabilities(cpu, on_cpu, task), probabilities(gpu, on_gpu, task)
            head_gap = max(head_gap, np.abs(probabilities(cpu, on_gpu, task) - ours).max())
            right.append([100 * np.mean(each.argmax(1) == task.target_labels) for each in (theirs, ours)])
            agree.append(100 * np.mean(theirs.argmax(1) == ours.argmax(1)))
        cpu_right, gpu_right = np.transpose(right)
        gain = estimate(gpu_right - cpu_right)
        figures = [f"{np.mean(each):.1f}" for each in (cpu_right, gpu_right, agree)]
        yield [image_set.name, str(shots), *figures, f"{gain['mean']:+.1f} ± {gain['interval']:.1f}", f"{head_gap:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default="default")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tasks", type=int, default=50, help="for each set and number of shots")
    parser.add_argument("--images", type=int, default=25, help="the most of each class")
    options = parser.parse_args()
    cpu, gpu = handful.load(options.model, "cpu"), handful.load(options.model, options.device)
    print(f"{gpu}, {options.tasks} tasks a row. The last column is the heads' largest gap on the same features.\n")
    print("| Set | Shots | CPU, % | GPU, % | Same label, % | GPU less CPU | Heads |\n|---|---|---|---|---|---|---|")
    for image_set in find_sets(options.data, options.images):
        for row in compare(cpu, gpu, image_set, options.tasks):
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
