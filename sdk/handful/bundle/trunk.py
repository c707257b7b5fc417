"""Makes a bundle's `embed` graph runnable: joins it to its pretrained weights, at the precision that will run."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import safe_open

from handful.bundle.catalog import Bundle, read_bundle
from handful.bundle.manifest import EMBED_FILE, Trunk
from handful.bundle.weights import fetch_weights, missing_bytes
from handful.core.built import built_graph, is_whole
from handful.core.settings import Settings

if TYPE_CHECKING:
    import onnx

INT8_SOURCES = Path(__file__).with_name("int8")


def weight_prefix(number: int) -> str:
    """A weightless graph takes each tensor of its `number`th source as an input: this, then its name on the hub."""
    return f"trunk{number or ''}."


def embed_graph(folder: Path, trunk: Trunk, *, cuda: bool, cache: Path, size: int | None = None) -> Path:
    """The ONNX file to run. It is built on first use, and again if it has been damaged since.

    `size` is that of the images, for a folder that has no manifest to say so.
    """
    precision = _precision(trunk, cuda)
    if trunk.source is None and precision == "float32":
        return folder / EMBED_FILE
    path = _built_path(folder, trunk, cuda, cache)
    return built_graph(path, lambda scratch: _build(folder, trunk, precision, size, scratch), "the trunk")


def download_bytes(bundle: Bundle, settings: Settings, *, cuda: bool = False) -> int:
    """What loading the bundle would still download, for a CPU or a GPU. This makes no request."""
    if (trunk := bundle.manifest.trunk) is None:
        return 0
    missing = sum(map(missing_bytes, trunk.sources))
    return 0 if missing and is_whole(_built_path(bundle.folder, trunk, cuda, settings.cache)) else missing


def graph_id(folder: Path, trunk: Trunk, *, cuda: bool) -> str:
    """A hash of the graph, its weights and the precision that will run. How it is rounded to that is left out."""
    precision = _precision(trunk, cuda)
    with (folder / EMBED_FILE).open("rb") as graph:
        digest = hashlib.file_digest(graph, "sha256")
    if trunk.source is None and precision == "float32":
        return digest.hexdigest()
    weights = " ".join(source.sha256 for source in trunk.sources) or None
    digest.update(f"{weights} {precision}".encode())
    return digest.hexdigest()[:32]


def joined_graph(folder: Path, trunk: Trunk) -> "onnx.ModelProto":
    """The float32 `embed` graph with its weights inside."""
    import onnx

    model = onnx.load(folder / EMBED_FILE, load_external_data=False)
    for number, source in enumerate(trunk.sources):
        weights, prefix = safe_open(fetch_weights(source), "numpy"), weight_prefix(number)
        for value in [value for value in model.graph.input if value.name.startswith(prefix)]:
            tensor = weights.get_tensor(value.name.removeprefix(prefix))
            model.graph.initializer.append(onnx.numpy_helper.from_array(tensor, value.name))
            model.graph.input.remove(value)
    return model


def _built_path(folder: Path, trunk: Trunk, cuda: bool, cache: Path) -> Path:
    name = graph_id(folder, trunk, cuda=cuda)
    if _precision(trunk, cuda) == "int8":  # Named after the code that rewrites it too, so it can never be out of date.
        code = b"".join(path.read_bytes() for path in sorted(INT8_SOURCES.glob("*.py")))
        name += f"-{hashlib.sha256(code).hexdigest()[:12]}"
    return cache / "trunks" / f"{name}.onnx"


def _precision(trunk: Trunk, cuda: bool) -> str:
    return "float16" if cuda else trunk.precision


def _build(folder: Path, trunk: Trunk, precision: str, size: int | None, scratch: Path) -> Path:
    import onnx
    import onnxruntime

    joined, folded, converted = (scratch / f"{step}.onnx" for step in ("joined", "folded", "converted"))
    onnx.save(joined_graph(folder, trunk), joined)  # Through a file, so that memory holds fewer copies of the weights.
    options = onnxruntime.SessionOptions()
    # The basic level folds constants and stays portable.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded)
    hiding = ["MatMulAddFusion", "TransposeOptimizer"]  # They would hide patterns from the int8 rewrites.
    onnxruntime.InferenceSession(joined, options, ["CPUExecutionProvider"], disabled_optimizers=hiding)
    if precision == "float32":
        return folded
    if precision == "float16":
        from onnxruntime.transformers.float16 import convert_float_to_float16

        onnx.save(convert_float_to_float16(onnx.load(folded), keep_io_types=True), converted)
    else:
        from handful.bundle.int8 import quantized

        onnx.save(quantized(folded, size or read_bundle(folder).manifest.preprocessing.size), converted)
    return converted
