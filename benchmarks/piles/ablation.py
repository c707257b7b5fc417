"""Switch off each learned part of a trained model in turn, and score the seven kinds of pile.

python -m benchmarks.piles.ablation --data FOLDER_OF_SETS [--model M] [--tasks N]
"""

import argparse
from pathlib import Path

import numpy as np

import handful
from benchmarks.accuracy_report import shown_mean
from benchmarks.piles.scoring import embedded_sets, macro_f1, scores, through
from handful.onnx.graph import place
from handful_training.data.piles import KINDS
from handful_training.export.card import markdown_table

PARTS = {  # the prefixes of the weights that are zeroed
    "nothing": (),
    "the whitening": ("backbone.reader.nuisance",),
    "the gates": ("backbone.gates.gate.2", "critic.refit.gates.gate.2"),
    "the networks that set the kernel, the offset and each image's weight": (
        *("backbone.settings.2", "backbone.example_weights.2"),
        *("critic.refit.settings.2", "critic.refit.target_weights.2"),
    ),
    "the head's correction of the regression's scores": ("backbone.answer.of_state", "backbone.answer.of_measures"),
}


def without(name: str, prefixes: tuple[str, ...]) -> handful.Model:
    model = handful.load(name, device="cpu", cache=True)
    weights = model.pipeline.head.host_weights
    return with_weights(model, {key: np.zeros_like(each) for key, each in weights.items() if key.startswith(prefixes)})


def with_weights(model: handful.Model, changed: dict[str, np.ndarray]) -> handful.Model:
    """The same model, changed in place."""
    head = model.pipeline.head
    # Large supports are remembered by the model's id, which no longer stands for these weights.
    head.settings = head.settings.model_copy(update={"adapted_cache_mib": 0})
    head.weights |= {f"weights.{key}": place(values, head.device) for key, values in changed.items()}
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default="default", help="a name or a folder")
    parser.add_argument("--tasks", type=int, default=5, help="for each set and kind")
    options = parser.parse_args()

    sets, results = embedded_sets(handful.load(options.model, cache=True), options.data), {}
    tasks = {
        kind: [[(rows, task) for task in each.tasks(kind, options.tasks)] for each, rows in sets] for kind in KINDS
    }
    for part, prefixes in PARTS.items():
        method = through(without(options.model, prefixes))
        results[part] = np.stack([scores(method, tasks[kind], macro_f1, kind != "alone") for kind in KINDS], 1)
    after, before, _ = results.pop("nothing")
    changes = {"the critic": before - after} | {part: result[0] - after for part, result in results.items()}
    rows = [[part, shown_mean(change, "+")] for part, change in changes.items()]
    print(markdown_table(["Without", "Mean macro-F1, %"], [["nothing", shown_mean(after)], *rows]))


if __name__ == "__main__":
    main()
