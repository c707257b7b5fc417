"""A classifier as one ONNX file: the trunk, then the bundle's predict graph with the adapted state as constants."""

import json
import os
import re
from collections.abc import Mapping
from statistics import mode

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, TensorProto, compose, helper, numpy_helper, parser, version_converter

from handful.core.errors import TaskError
from handful.core.files import saving
from handful.core.records import LEVEL_OUTPUT
from handful.core.threads import Progress, unwatched
from handful.features.rows import columns_of, row_digest, stack
from handful.heads.base import Adapted
from handful.heads.recall import StateWithPile
from handful.heads.scores import LEAST_PROBABILITY
from handful.heads.words import WordsState
from handful.images.decoder import DRAFT_MARGIN, LONG_FROM, REDUCING_GAP
from handful.inputs import Support
from handful.inputs.support import NONE_OF_THESE
from handful.onnx.edits import pruned
from handful.pipeline.adaptation import Adaptation
from handful.pipeline.pipeline import Pipeline

PRODUCER = "handful"
SIGNATURE = re.compile(rb"\x08.\x12\x07" + PRODUCER.encode(), re.DOTALL)
"""An ONNX file starts with its version and its producer."""
RESIZE_RULE = (
    "the whole frame, upright and in RGB, to width x height with Pillow's bicubic filter; no crop. For a large photo,"
    f" handful's own pixels come from Image.draft to {DRAFT_MARGIN} times that size, and reducing_gap={REDUCING_GAP}"
)
OUTPUTS = {"before": "probabilities", "unknown_before": "unknown"}
SKETCH_WIDTH = 8
SAME_IMAGE_WITHIN = 1e-4
"""A share of a sketch's length. Rounding moves it far less, and another JPEG of the same photo far more."""


def export_onnx(
    pipeline: Pipeline, support: Support, path: str | os.PathLike[str], progress: Progress = unwatched
) -> tuple[Adaptation, tuple[int, int]]:
    """Also gives the height and width of the file's input."""
    if not pipeline.bundle.manifest.accepts.independent_targets:
        raise TaskError(
            f"the model {pipeline.name} cannot be exported, since its batch norm reads all targets: use the default"
        )
    pipeline = pipeline.suited_to(support.sources)
    with saving(path, "an ONNX file that handful exported", SIGNATURE) as draft:
        features, adaptation = pipeline.adapt(support, progress)
        height, width = frame = _usual_frame(pipeline, features)
        exported = _compose(pipeline, features, adaptation, frame)
        if (columns := columns_of((LEVEL_OUTPUT,), pipeline.head.outputs)) is not None and features[:, columns].any():
            _add_level_input(exported.graph, columns, features.shape[1])
        metadata = {
            "classes": json.dumps(adaptation.real_classes),
            "height": str(height),
            "width": str(width),
            "resize": RESIZE_RULE,
        }
        helper.set_model_props(exported, metadata | {"model": adaptation.model, "model_id": adaptation.model_id})
        draft.write_bytes(exported.SerializeToString())
    return adaptation, frame


def _usual_frame(pipeline: Pipeline, features: np.ndarray) -> tuple[int, int]:
    """The height and width at which most examples were read. With long frames, a row's last value is its fold."""
    size, most = pipeline.encoder.size, len(LONG_FROM)
    stretch = 2.0 ** mode(features[:, -1].round().clip(-most, most).tolist()) if pipeline.encoder.long_frames else 1
    return int(size / stretch), int(size * stretch)


def _compose(pipeline: Pipeline, support: np.ndarray, adaptation: Adaptation, frame: tuple[int, int]) -> ModelProto:
    adapted = adaptation.adapted
    predict, constants = pipeline.head_of(adapted).as_onnx(adapted)
    outputs = [output.name for output in predict.graph.output if output.name in OUTPUTS]
    parts = [pruned(predict, outputs)]
    if record := pipeline.encoder.record:
        parts.append(onnx.load(pipeline.encoder.graph_file(cuda=False), load_external_data=False))
    opset = max(map(_opset, parts))
    parts = [part if _opset(part) == opset else version_converter.convert_version(part, opset) for part in parts]

    head = _with_constants(parts[0].graph, constants)
    first = helper.make_node("Identity", ["pixels"], ["head/target"])
    if record:
        first = _image_by_image(parts[1].graph, columns_of(pipeline.head.outputs, record.outputs))
    last = _with_known_examples(support, adapted, has_unknown="unknown_before" in outputs)
    shapes: dict[str, list[str | int]] = {"probabilities": ["n", len(adaptation.real_classes)], "unknown": ["n"]}
    if NONE_OF_THESE in adaptation.classes:
        last = _without_class(last, adaptation.classes.index(NONE_OF_THESE), adapted.ways, "unknown_before" in outputs)
        outputs = list(OUTPUTS)
    # Examples of several shapes need the caller to choose a shape for each image, as the decoder does.
    is_mixed = pipeline.encoder.long_frames and len(set(support[:, -1].round())) > 1
    sides: tuple[str | int, ...] = ("height", "width") if is_mixed else frame
    graph = helper.make_graph(
        [first, *head.node, *last.node],
        "classifier",
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["n", *sides, 3])],
        [helper.make_tensor_value_info(OUTPUTS[name], TensorProto.FLOAT, shapes[OUTPUTS[name]]) for name in outputs],
        [*head.initializer, *last.initializer],
    )
    domains = {node.domain for part in parts for node in part.graph.node}
    imports = {each.domain: each for part in parts for each in part.opset_import if each.domain in domains}
    return helper.make_model(
        graph,
        ir_version=max(part.ir_version for part in parts),
        producer_name=PRODUCER,
        opset_imports=list(imports.values()),
    )


def _add_level_input(graph: GraphProto, columns: np.ndarray, width: int) -> None:
    """For a support of deep images, whose level their bytes do not hold."""
    graph.input.append(helper.make_tensor_value_info("level", TensorProto.FLOAT, ["n", len(columns)]))
    places = (columns[:, None] == np.arange(width)).astype(np.float32)
    graph.initializer.append(numpy_helper.from_array(places, "level_places"))
    graph.node[0].output[0] = "without_level"
    graph.node.insert(1, helper.make_node("Gemm", ["level", "level_places", "without_level"], ["head/target"]))


def _opset(model: ModelProto) -> int:
    return next(each.version for each in model.opset_import if not each.domain)


def _with_constants(predict: GraphProto, constants: Mapping[str, np.ndarray]) -> GraphProto:
    for value in [value for value in predict.input if value.name in constants]:
        predict.initializer.append(numpy_helper.from_array(constants[value.name], value.name))
        predict.input.remove(value)
    # Unless they are named first, a loop's body keeps reading the constants under their old names.
    renamed = {constant.name: f"head/{constant.name}" for constant in predict.initializer}
    return compose.add_prefix_graph(predict, "head/", name_map=renamed)


def _image_by_image(embed: GraphProto, columns: np.ndarray | None) -> onnx.NodeProto:
    """The trunk picks its int8 scales in each run, so in one batch an image's features would depend on the others."""
    trunk = compose.add_prefix_graph(embed, "trunk/")
    body = helper.make_graph(
        [
            helper.make_node("Constant", [], ["batch_axis"], value_ints=[0]),
            helper.make_node("Unsqueeze", ["image", "batch_axis"], ["trunk/pixels"]),
            *trunk.node,
            helper.make_node("Squeeze", ["trunk/features", "batch_axis"], ["all_outputs"]),
            helper.make_node("Constant", [], ["read_columns"], value_ints=columns),
            helper.make_node("Gather", ["all_outputs", "read_columns"], ["row"]),
        ],
        "trunk",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, None)],
        [helper.make_tensor_value_info("row", TensorProto.FLOAT, None)],
        trunk.initializer,
    )
    return helper.make_node("Scan", ["pixels"], ["head/target"], body=body, num_scan_inputs=1)


def _without_class(last: GraphProto, column: int, ways: int, has_unknown: bool) -> GraphProto:
    """`Scores.without`, after the nodes of `last`."""
    for node in last.node:
        node.output[:] = [f"all/{name}" if name in OUTPUTS.values() else name for name in node.output]
    folding = parser.parse_graph(f"""folding () => () {{
        columns = Constant <value_ints = {[other for other in range(ways) if other != column]}> ()
        least = Constant <value_float = {LEAST_PROBABILITY}> ()
        picked = Gather <axis = 1> ("all/probabilities", columns)
        others = Add (picked, least)
        total = ReduceSum (others, last)
        probabilities = Div (others, total)
        totals = Squeeze (total, last)
        familiar = {'Sub (one, "all/unknown")' if has_unknown else "Identity (one)"}
        known = Mul (totals, familiar)
        unknown = Sub (one, known)
    }}""")
    last.node.extend(folding.node)
    return last


def _with_known_examples(support: np.ndarray, adapted: Adapted, *, has_unknown: bool) -> GraphProto:
    """As in `Head.predict`, an example itself gets its own label for certain. A few random sums recognise it."""
    classes = [adapted.known.get(row_digest(row)) for row in support]
    rows = support.reshape(len(support), -1).astype(np.float32)
    # An image that was given two labels has a row of zeros.
    labels, unknown = np.array([np.arange(adapted.ways) == number for number in classes]), np.zeros(len(rows))
    # A kept pile's images get their answers from that pile.
    if isinstance(state := adapted.state, StateWithPile | WordsState) and state.answers:
        new = np.array([row.digest() not in adapted.known for row in state.pile])
        rows, answers = np.r_[rows, stack(state.pile)[new]], state.answers.at(new)
        labels, unknown = np.r_[labels, answers.after], np.r_[unknown, answers.unknown]
    projection = np.random.default_rng(0).standard_normal((rows.shape[1], SKETCH_WIDTH), np.float32)
    sketches = rows @ projection
    constants = {
        "projection": projection,
        "sketches": sketches,
        "tolerances": SAME_IMAGE_WITHIN * np.linalg.norm(sketches, axis=1),
        "example_labels": labels.astype(np.float32),
        "example_unknown": unknown.astype(np.float32),
    }
    graph = parser.parse_graph(f"""known () => () {{
        middle = Constant <value_ints = [1]> ()
        last = Constant <value_ints = [-1]> ()
        one = Constant <value_float = 1.0> ()
        half = Constant <value_float = 0.5> ()
        flat = Flatten ("head/target")
        floats = Cast <to = 1> (flat)
        sketch = MatMul (floats, projection)
        sketch_rows = Unsqueeze (sketch, middle)
        gaps = Sub (sketch_rows, sketches)
        distances = ReduceL2 <keepdims = 0> (gaps, last)
        is_same = LessOrEqual (distances, tolerances)
        same = Cast <to = 1> (is_same)
        votes = MatMul (same, example_labels)
        voters = ReduceSum (votes, last)
        divisor = Max (voters, one)
        certain = Div (votes, divisor)
        is_new = Less (voters, half)
        probabilities = Where (is_new, "head/before", certain)
        {
        '''new = Squeeze (is_new, last)
        remembered = MatMul (same, example_unknown)
        unknown = Where (new, "head/unknown_before", remembered)'''
        * has_unknown
    } }}""")
    read = {name for node in graph.node for name in node.input}
    graph.initializer.extend(numpy_helper.from_array(constants[name], name) for name in constants if name in read)
    return graph
