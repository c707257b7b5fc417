"""How unlike one class's examples an image is, for the models whose heads can only compare classes.

The distance is what ridge regression on the examples' vectors cannot rebuild of an image's vector.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from handful.core.records import TrunkOutput
from handful.core.threads import Watch, unwatched
from handful.features.rows import vector_columns
from handful.heads.alarm import EVEN_ODDS, margin
from handful.heads.base import Adapted, Fit, Head
from handful.heads.nearest import heaviest
from handful.heads.scores import Scores
from handful.onnx.graph import Graph, place

if TYPE_CHECKING:
    from onnx import ModelProto

PENALTY_SHARE = 0.1
"""Of the mean cosine distance between the examples."""
LEAST_PENALTY = 1e-4
LEAST_SQUARE = 1e-12
# These were chosen on the training and validation sets, with the default trunk.
USUAL_SPREAD = 0.2
USUAL_LOG_DISTANCE_TO_ONE = -0.84


class OneClassHead(Head):
    """It has no weights, and reads any encoder's outputs."""

    least_ways = most_ways = 1

    def fit(self, features: np.ndarray, class_numbers: Sequence[int], digests: list[bytes], watch: Watch) -> Fit:
        distinct = list({digest: row for row, digest in enumerate(digests)}.values())
        state = fit_one_class(features, distinct, self.outputs, watch)
        placed = {name: place(values, self.device) for name, values in state.items()}
        return Fit(placed, sum(values.nbytes for values in state.values()))

    def score(self, adapted: Adapted, features: np.ndarray, transductive: bool, watch: Watch) -> Scores:
        outputs = self._graph.run({"target": features, **adapted.state}, watch=watch)
        only, unknown, influence = (outputs[name].numpy().copy() for name in ("before", "unknown_before", "influence"))
        return Scores(only, only, unknown, unknown, heaviest(influence))

    def as_onnx(self, adapted: Adapted) -> tuple["ModelProto", dict[str, np.ndarray]]:
        return _predict_graph(), {name: tensor.numpy() for name, tensor in adapted.state.items()}

    @cached_property
    def _graph(self) -> Graph:
        source = _predict_graph().SerializeToString()
        return Graph(source, self.device, threads=self.settings.threads, fixed_shapes=False, name="the one-class graph")


def fit_one_class(
    features: np.ndarray, distinct: Sequence[int], outputs: Sequence[TrunkOutput], watch: Watch = unwatched
) -> dict[str, np.ndarray]:
    """Copies would vouch for each other, so only the `distinct` rows are fitted."""
    columns, widths = vector_columns(outputs)
    parts = np.eye(len(widths)).repeat(widths, axis=0)
    picked = features[:, columns].astype(float)
    examples = picked / np.sqrt(picked**2 @ parts @ parts.T * len(widths) + LEAST_SQUARE)

    vectors, count = examples[list(distinct)], len(distinct)
    mean_distance = (count**2 - np.square(vectors.sum(0)).sum()) / max(1, count * (count - 1))
    penalty = LEAST_PENALTY + PENALTY_SHARE * mean_distance
    watch()
    if count <= vectors.shape[1] // 2:
        _, lengths, directions = np.linalg.svd(vectors, full_matrices=False)
        squares = lengths**2
    else:  # The same, several times sooner. Neither can be stopped once begun.
        squares, eigenvectors = np.linalg.eigh(vectors.T @ vectors)
        squares, directions = squares.clip(min=0), eigenvectors.T
    watch()
    kept = squares / (squares + penalty)
    leverages = np.square(vectors @ directions.T) @ (1 / (squares + penalty))
    held_out = np.log(penalty / (1 - leverages)) if count > 1 else np.array([USUAL_LOG_DISTANCE_TO_ONE])
    state = {
        "parts": parts,
        "spread_parts": len(widths) * parts.T,
        "examples": examples.T,
        "basis": directions.T * np.sqrt(kept),
        "whole": 1 + penalty,
        "usual": held_out.mean(),
        "slope": EVEN_ODDS / margin(count, count * held_out.var(), USUAL_SPREAD),
    }
    return {"state.columns": columns} | {
        f"state.{name}": np.asarray(value, np.float32) for name, value in state.items()
    }


def _predict_graph() -> "ModelProto":
    from onnx.parser import parse_model

    return parse_model(f"""<ir_version: 9, opset_import: ["": 18]>
        one_class (
            float[T, D] target, int64[V] "state.columns", float[V, P] "state.parts", float[P, V] "state.spread_parts",
            float[V, S] "state.examples", float[V, R] "state.basis", float "state.whole", float "state.usual",
            float "state.slope"
        ) => (float[T, 1] before, float[T] unknown_before, float[T, S] influence) {{
            last = Constant <value_ints = [-1]> ()
            least = Constant <value_float = {LEAST_SQUARE}> ()
            even_odds = Constant <value_float = {EVEN_ODDS}> ()

            picked = Gather <axis = 1> (target, "state.columns")
            squares = Mul (picked, picked)
            part_squares = MatMul (squares, "state.parts")
            column_squares = MatMul (part_squares, "state.spread_parts")
            safe_squares = Add (column_squares, least)
            lengths = Sqrt (safe_squares)
            vectors = Div (picked, lengths)
            influence = MatMul (vectors, "state.examples")

            coordinates = MatMul (vectors, "state.basis")
            rebuilt = ReduceSumSquare <keepdims = 0> (coordinates, last)
            distance = Sub ("state.whole", rebuilt)
            log_distance = Log (distance)
            excess = Sub (log_distance, "state.usual")
            scaled = Mul (excess, "state.slope")
            logits = Sub (scaled, even_odds)
            unknown_before = Sigmoid (logits)

            only_class = Unsqueeze (distance, last)
            before = Softmax (only_class)
        }}""")
