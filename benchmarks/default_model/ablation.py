"""Switch off each learned part of a trained model in turn, and score the main conditions.

python -m benchmarks.default_model.ablation default --data FOLDER_OF_SETS
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

import handful
from benchmarks import accuracy_tasks as tasks
from benchmarks.accuracy_report import shown_mean
from handful_training.export.card import markdown_table
from handful_training.model.learner import Learner
from handful_training.model.weights import stored_weights
from handful_training.recipes.config import Config
from handful_training.recipes.tables import merge
from handful_training.runs.stored_learner import stored_learner

PARTS = {  # a change to the config, and the weights that are zeroed
    "nothing": ({}, []),
    "the gates": ({"modulator": {"kind": "none"}}, []),
    "damping": ({"backbone": {"damped": 0}}, []),
    "the head's correction": ({}, ["backbone.correct.weight"]),
}


def learner_of(model: handful.Model, changes: dict[str, object], zeroed: list[str] | None = None) -> Learner:
    """The model in PyTorch, under a changed config that may lack some of its weights."""
    config = Config.model_validate(merge(model.pipeline.bundle.manifest.config, changes))
    learner = stored_learner(model.pipeline.bundle, (model.pipeline.embedder_record().width,), config)
    for name in zeroed or []:
        stored_weights(learner)[name].detach().zero_()
    return learner


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bundle", help="a name or a folder")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tasks", type=int, default=20, help="for each set and condition")
    options = parser.parse_args()

    model = handful.load(options.bundle, cache=True)
    sets = tasks.sets_in(options.data)
    embed = cache(lambda images: torch.from_numpy(model.pipeline.encoder.embed(images.sources)))

    def accuracies(learner: Learner) -> np.ndarray:
        """[before and after the critic, sets and conditions, tasks]"""
        scores = []
        for case in tasks.main_cases(sets, options.tasks):
            for task in case.episodes:
                rows, labels = embed(case.images), functional.one_hot(torch.from_numpy(task.support_labels))
                answer = learner.predict(learner.adapt(rows[task.support], labels.float()), rows[task.target])
                scores.append([np.mean(logits.argmax(1).numpy() == task.target_labels) for logits in answer[:2]])
        return 100 * np.transpose(scores).reshape(2, -1, options.tasks)

    results = {part: accuracies(learner_of(model, *change)) for part, change in PARTS.items()}
    whole = results.pop("nothing")
    rows = [["nothing", *map(shown_mean, whole)]]
    rows += [[part, *(shown_mean(each, "+") for each in result - whole)] for part, result in results.items()]
    print(markdown_table(["Without", "Before the critic, %", "After it, %"], rows))


if __name__ == "__main__":
    main()
