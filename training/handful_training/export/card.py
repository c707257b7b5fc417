"""A bundle's README.md, from its manifest."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from handful.bundle.manifest import Manifest
from handful_training.recipes.config import Config

REVISION_DIGITS = 8


def model_card(manifest: Manifest, config: Config) -> str:
    parts = [
        f"# {_text(manifest.name)}",
        manifest.description,
        "```python\nimport handful\n\n"
        f"model = handful.load({manifest.name!r})  # or the path of this folder\n"
        'print(model.adapt_and_predict("support", "target"))\n```',
        markdown_table(("Property", "Value"), _properties(manifest, config)),
        config.notes.strip(),
    ]
    if manifest.data:
        sets = markdown_table(("Set", "Used for", "Classes", "Images"), _sets(manifest.data))
        parts += ["## Training", _training(manifest, config), sets, "## Scores", _scores(manifest.scores, config)]
    return "\n\n".join(part for part in parts if part) + "\n"


def _properties(manifest: Manifest, config: Config) -> list[tuple[str, ...]]:
    accepts, outputs, size = manifest.accepts, manifest.outputs, manifest.preprocessing.size
    extras = {"critic steps": outputs.critic, "`unknown`": outputs.unknown, "`doubtful_support`": outputs.doubt}
    extras["`maps`"] = outputs.maps
    or_longer = ", or as many in a long shape" if manifest.trunk and manifest.trunk.long_frames else ""
    return [
        ("Method", _text(manifest.method)),
        ("Input", f"the whole frame, at {size} x {size} px{or_longer}"),
        ("Frozen trunk", _trunk(manifest, config)),
        ("Classes", f"exactly {accepts.ways}" if accepts.ways else f"{1 if manifest.trunk else 2} or more"),
        ("Examples of each class", f"exactly {accepts.shots}" if accepts.shots else "1 or more"),
        (
            "`transductive=False`",
            "accepted" if accepts.independent_targets else "refused: batch norm reads all targets",
        ),
        ("Has", ", ".join(name for name, given in extras.items() if given) or "support steps only"),
    ]


def _trunk(manifest: Manifest, config: Config) -> str:
    if manifest.trunk is None or config.trunk is None:
        return "none"
    if sources := manifest.trunk.sources:
        named = (f"{each.repository} at {each.revision[:REVISION_DIGITS]} ({each.licence})" for each in sources)
        return f"{' and '.join(named)}, downloaded on first use; {manifest.trunk.precision} on a CPU"
    return f"{_text(config.trunk.name)}, inside this bundle under its own licence; {manifest.trunk.precision} on a CPU"


def _training(manifest: Manifest, config: Config) -> str:
    done, train = manifest.scores["updates"], config.train
    budget = f"{done:,} updates" if done >= train.updates else f"{done:,} of the config's {train.updates:,} updates"
    start = f", starting from the weights of {_text(manifest.data['init']['name'])}" if "init" in manifest.data else ""
    return (
        f"Meta-trained for {budget} of {train.tasks_per_update} tasks with seed {train.seed}{start}. "
        "`manifest.json` holds the whole config and the class split."
    )


def _sets(data: dict[str, Any]) -> list[tuple[str, ...]]:
    uses = {"train": "training", "validation": "validation", "test": "kept for testing"}
    return [
        (_text(name), use, f"{len(each['classes']):,}", f"{each['images']:,}")
        for part, use in uses.items()
        for name, each in data[part].items()
    ]


def _scores(scores: dict[str, Any], config: Config) -> str:
    export = f"At export the graphs matched PyTorch within {scores['export_difference']:.1e}."
    if "report" in scores:
        report = f"```text\n{scores['report']}\n```"
        return f"Measured by `handful-train specialise`, on what it held out:\n\n{report}\n\n{export}"
    if not (epochs := scores["validation"]):
        return f"These weights have no validation score. {export}"
    rows = [
        (
            str(epoch["epoch"]),
            f"{100 * epoch.get('accuracy_before_critic', epoch['accuracy']):.2f}",
            f"{100 * epoch['accuracy']:.2f} ± {100 * epoch['accuracy_interval']:.2f}",
        )
        for epoch in epochs
    ]
    method = f"Accuracy in % on {config.train.validation_tasks:,} tasks of the validation classes, with 95% intervals."
    if config.train.select == "best":
        method += " The same tasks chose the weights, so this is no test score."
    if len(epochs) > 1:
        method += " The model takes the mean logits of these epochs."
    return "\n\n".join([method, markdown_table(("Epoch", "Before the critic", "Final"), rows), export])


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ("---",) * len(header), *rows])


def _text(name: str) -> str:
    """A folder's name must stay text in Markdown."""
    return re.sub(r"([\\`*\[\]<>|&])", r"\\\1", " ".join(name.split()))
