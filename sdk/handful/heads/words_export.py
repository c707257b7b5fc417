"""The words head as one graph: the other head's graph, and then the one that weighs its answer against the words."""

from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, compose, helper, parser

from handful.onnx.edits import pruned

ANSWERS = ("before", "unknown_before")
PREFIX = "words/"

Arrays = dict[str, np.ndarray]


def joined_graph(
    recall_file: Path,
    state: Arrays,
    columns: np.ndarray,
    ways: int,
    of_images: tuple[ModelProto, Arrays, np.ndarray] | None,
) -> tuple[ModelProto, Arrays]:
    """As `Head.as_onnx`. `of_images` is that of the other head, and the class that each of its columns stands for."""
    recall = compose.add_prefix(onnx.load(recall_file, load_external_data=False), PREFIX)
    constants = {PREFIX + name: values for name, values in state.items()} | {"words_columns": columns}
    if of_images:
        model, own, classes = of_images
        first = pruned(model, ANSWERS).graph
        for names in (names for node in first.node for names in (node.input, node.output)):
            names[:] = [f"images_{name}" if name in ANSWERS else name for name in names]
        constants |= own | {"words_places": np.eye(ways, dtype=np.float32)[classes]}
        imports = [*model.opset_import, *recall.opset_import]
    else:
        first = parser.parse_graph("""unheard () => () {
            words_first = Constant <value_int = 0> ()
            words_firsts = Constant <value_ints = [0]> ()
            images_before = Gather <axis = 1> (target, words_firsts)
            images_unknown_before = Gather <axis = 1> (target, words_first)
        }""")  # Only their shapes count, since the graph knows that no class has been heard of.
        constants["words_places"], imports = np.zeros((1, ways), np.float32), list(recall.opset_import)
    between = parser.parse_graph(f"""between () => () {{
        "{PREFIX}target" = Gather <axis = 1> (target, words_columns)
        "{PREFIX}head" = MatMul (images_before, words_places)
        "{PREFIX}head_unknown" = Identity (images_unknown_before)
    }}""")
    last = parser.parse_graph(f"""last () => () {{
        before = Identity ("{PREFIX}probabilities")
        unknown_before = Identity ("{PREFIX}unknown")
    }}""")
    graph = helper.make_graph(
        [*first.node, *between.node, *recall.graph.node, *last.node],
        "words",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("target", *constants)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ANSWERS],
        [*first.initializer, *recall.graph.initializer],
    )
    domains = {each.domain: each for each in imports}
    return helper.make_model(graph, ir_version=recall.ir_version, opset_imports=list(domains.values())), constants
