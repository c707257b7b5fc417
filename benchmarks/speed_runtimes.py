"""Race a model's trunk against the same network in OpenVINO and in compiled PyTorch, and against the core's limit.

    pip install -e '.[dev]' openvino nncf && pip uninstall openvino-telemetry    # in an environment of its own
    python -m benchmarks.speed_runtimes --data FOLDER_OF_SETS [--model default|fast] [--images N] [--tasks N]

All take turns on one thread, and the times are CPU times. The peers merge no tokens, and label by logistic regression.
"""

import sys
from importlib.util import find_spec
from math import prod
from pathlib import Path

import numpy as np
import onnx
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler, normalize
from transformers import AutoModel

import handful
from benchmarks import speed_turns
from benchmarks.speed_turns import Trunk, accuracies, decoded, difference, head_of, in_onnx_runtime
from handful.bundle.int8.editor import Editor
from handful.features.rows import columns_of
from handful.inputs import list_classes
from handful.onnx.graph import Graph
from handful_training.trunks.base import Normalised
from handful_training.trunks.records import DINOV2_SMALL

SIDE = 768
"""Of the square matrices whose product gives the core's rate."""


def in_openvino(path: Path, size: int, calibration: np.ndarray | None) -> Trunk:
    """In int8 if there are images to calibrate on. Whatever is not int8 runs in bfloat16."""
    import nncf
    import openvino

    network = openvino.Core().read_model(path)
    network.reshape([1, size, size, 3])
    if calibration is not None:
        images = nncf.Dataset(list(calibration[:, None]))
        network = nncf.quantize(network, images, model_type=nncf.ModelType.TRANSFORMER, subset_size=len(calibration))
    compiled = openvino.compile_model(network, "CPU", {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "bf16"})
    return lambda images: np.concatenate([compiled(image[None])[0] for image in images])


def in_pytorch() -> Trunk:
    """Compiled with frozen weights, on a class's images as one batch. It gives only the class token."""
    source = DINOV2_SMALL.source
    network = AutoModel.from_pretrained(source.repository, revision=source.revision, dtype=torch.bfloat16)
    trunk = Normalised(network, DINOV2_SMALL.mean, DINOV2_SMALL.deviation).eval()
    compiled = torch.compile(trunk, dynamic=False, options={"freezing": True})
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    return lambda images: compiled(torch.from_numpy(images)).pooler_output.float().numpy()


def limit(path: Path) -> Trunk:
    """As many multiplications as the trunk's products have, all in large int8 products. It gives no features."""
    trunk = Editor(onnx.load(path))
    depths = {node.output[0]: trunk.shapes[node.input[0]][-1] for node in trunk.nodes("MatMul")}
    depths |= {node.output[0]: trunk.constants[node.input[1]][0].size for node in trunk.nodes("Conv")}
    count = sum(depth * prod(trunk.shapes[name][1:]) for name, depth in depths.items())
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 20]>
        limit (uint8[n, {SIDE}] a) => (int32[n, {SIDE}] c) {{ c = MatMulInteger(a, b) }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((SIDE, SIDE), np.int8), "b"))
    graph = Graph(model.SerializeToString(), "cpu", threads=1, fixed_shapes=True)
    products = round(count / SIDE**3)
    rows = np.ones((count // products // SIDE**2, SIDE), np.uint8)
    return lambda images: np.array([len(graph.run({"a": rows})) for _ in range(products * len(images))])


def regression(columns: np.ndarray | slice, standardised: bool, c: float) -> speed_turns.Labeller:
    def label(shown: np.ndarray, labels: np.ndarray, asked: np.ndarray) -> np.ndarray:
        rows = np.r_[shown, asked][:, columns]
        rows = normalize(StandardScaler().fit_transform(rows) if standardised else rows)
        rows = rows @ np.linalg.qr(rows[: len(shown)].T)[0]  # The examples' span keeps their inner products.
        return LogisticRegression(C=c).fit(rows[: len(shown)], labels).predict(rows[len(shown) :])

    return label


def main() -> None:
    options = speed_turns.parser_of(__doc__).parse_args()
    if find_spec("openvino_telemetry"):
        sys.exit("OpenVINO would send usage data: pip uninstall openvino-telemetry")
    model = handful.load(options.model, "cpu")
    encoder, exact = model.pipeline.encoder, speed_turns.whole_graph(model, "float32")
    unscored = [each[-1] for folder in sorted(options.data.glob("*/")) for each in [*list_classes(folder).values()][:3]]
    trunks = {
        "handful": in_onnx_runtime(speed_turns.own_graph(model)),
        "OpenVINO, int8": in_openvino(exact, encoder.size, decoded(model, unscored)),
        "OpenVINO, bfloat16": in_openvino(exact, encoder.size, None),
        "PyTorch, bfloat16": in_pytorch(),
    }
    turns = speed_turns.take_turns(model, trunks | {"limit": limit(exact)}, options)
    print("Our speed, as a share of the whole trunk's limit:", turns.speed_up("handful", "limit"))
    ours = accuracies(head_of(model), turns.features["handful"], turns.features["handful"], options.tasks)
    print(f"Our accuracy: {ours.mean():.2f}, and error: {turns.error('handful'):.3f}")

    token = columns_of(
        tuple(each for each in encoder.record.outputs if each.name == "block12.class"), encoder.record.outputs
    )
    print("| Peer | Our speed-up, from files | Its error | Our lead in accuracy, over its best |\n|---|---|---|---|")
    for name in list(trunks)[1:]:
        features = turns.features[name]
        has_views = features[0].shape[2] > len(token)
        readings = [(token, False), (slice(None), True)] if has_views else [(slice(None), False)]
        heads = [regression(*reading, c) for reading in readings for c in (1, 100)]
        best = max((accuracies(head, features, features, options.tasks) for head in heads), key=np.mean)
        speed, error = turns.speed_up("handful", name, with_decoding=True), has_views and f"{turns.error(name):.3f}"
        print(f"| {name} | {speed} | {error or ''} | {difference(ours, best)} |")


if __name__ == "__main__":
    main()
