"""Signs that a part has stopped doing its job, which the loss alone does not show."""

from collections.abc import Iterator, Mapping

GRADIENT = "gradient_norm"
REMEDY = (
    'try modulator.norm = "image", modulator.centred = true and modulator.anchor = 0.1, or a lower train.learning_rate'
)
LIMITS = {
    "encoding_spread": (0.01, f"every task has the same encoding, so the modulator is dead: {REMEDY}"),
    "gate_spread": (0.005, "the gates hardly differ between tasks, so the model ignores its modulator"),
    "node_distance": (0.01, "the knowledge graph's nodes have merged into one: try a lower modulator.alpha"),
}
MIN_GRADIENT_SHARE = 1e-7


def collapses(measures: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    """The name of each measure that is too low, and what that means."""
    for name, value in measures.items():
        group, _, part = name.partition("/")
        if name in LIMITS and value < LIMITS[name][0]:
            yield name, f"{name} is {value:.2g}: {LIMITS[name][1]}"
        elif group == GRADIENT and part and value <= MIN_GRADIENT_SHARE * measures[GRADIENT]:
            yield name, f"{name} is {value:.2g}: the {part} gets next to no gradient, so it does not learn"
