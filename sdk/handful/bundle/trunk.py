"""Makes a bundle's `embed` graph runnable: joins it to its pretrained weights, at the precision that will run."""

import hashlib
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from handful.bundle.built import built_graph
from handful.bundle.catalog import file_checksum
from handful.bundle.manifest import EMBED_FILE, Trunk, TrunkSource
from handful.errors import ModelError

if TYPE_CHECKING:
    import onnx

logger = logging.getLogger(__name__)

WEIGHT_PREFIX = "trunk."
"""A weightless graph takes each pretrained tensor as an input: this prefix, then the tensor's name on the hub."""


def embed_graph(folder: Path, trunk: Trunk, *, cuda: bool, cache: Path) -> Path:
    """The ONNX file to run. It is built on first use, and again if it has been damaged since."""
    precision = _precision(trunk, cuda)
    if trunk.source is None and precision == "float32":
        return folder / EMBED_FILE
    path = cache / "trunks" / f"{graph_id(folder, trunk, cuda=cuda)}.onnx"
    return built_graph(path, lambda scratch: _build(joined_graph(folder, trunk), precision, scratch), "the trunk")


def graph_id(folder: Path, trunk: Trunk, *, cuda: bool) -> str:
    """A hash of the graph, its weights and the precision that will run."""
    precision = _precision(trunk, cuda)
    with (folder / EMBED_FILE).open("rb") as graph:
        digest = hashlib.file_digest(graph, "sha256")
    if trunk.source is None and precision == "float32":
        return digest.hexdigest()
    digest.update(f"{trunk.source and trunk.source.sha256} {precision}".encode())
    return digest.hexdigest()[:32]


def joined_graph(folder: Path, trunk: Trunk) -> "onnx.ModelProto":
    """The float32 `embed` graph with its weights inside."""
    import onnx
    from safetensors.numpy import load_file

    model = onnx.load(folder / EMBED_FILE, load_external_data=False)
    if trunk.source is not None:
        weights = load_file(fetch_weights(trunk.source))
        for value in [value for value in model.graph.input if value.name.startswith(WEIGHT_PREFIX)]:
            tensor = weights[value.name.removeprefix(WEIGHT_PREFIX)]
            model.graph.initializer.append(onnx.numpy_helper.from_array(tensor, value.name))
            model.graph.input.remove(value)
    return model


def fetch_weights(source: TrunkSource) -> Path:
    """The verified weights file, from the Hugging Face cache or else downloaded into it."""
    path = _download(source, damaged=None)
    if file_checksum(path) != source.sha256:
        path = _download(source, damaged=path)
        if file_checksum(path) != source.sha256:
            raise ModelError(
                f"{path} does not match its checksum, even when downloaded again: check the disk, any proxy, and"
                " HF_ENDPOINT"
            )
        logger.warning("the trunk's weights %s were damaged, and have been downloaded again", path)
    return path


def _download(source: TrunkSource, damaged: Path | None) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(
            hf_hub_download(source.repository, source.filename, revision=source.revision, force_download=bool(damaged))
        )
    except Exception as error:  # the hub's client and its transports share no error root
        cause = f"{damaged} is damaged, and handful " if damaged else ""
        command = f"hf download {source.repository} {source.filename} --revision {source.revision}"
        raise ModelError(
            f"{cause}cannot download the trunk {source.repository} ({type(error).__name__}): connect to the internet"
            f" once, or run `{command}` on a machine that can and copy its Hugging Face cache (HF_HOME) here"
        ) from error


def _precision(trunk: Trunk, cuda: bool) -> str:
    return "float16" if cuda else trunk.precision


def _build(model: "onnx.ModelProto", precision: str, scratch: Path) -> Path:
    import onnx
    import onnxruntime

    folded, converted = scratch / "folded.onnx", scratch / "converted.onnx"
    options = onnxruntime.SessionOptions()
    # The basic level folds constants and stays portable. Only a MatMul by a constant can be quantized, not a Gemm.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded)
    onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"], disabled_optimizers=["MatMulAddFusion"]
    )
    if precision == "float32":
        return folded
    if precision == "float16":
        from onnxruntime.transformers.float16 import convert_float_to_float16

        onnx.save(convert_float_to_float16(onnx.load(folded), keep_io_types=True), converted)
    else:
        _quantize(folded, converted)
    return converted


def _quantize(source: Path, destination: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    # The quantizer logs advice for model authors on the root logger, and would configure it if it had no handler.
    silence = logging.NullHandler()
    logging.root.addHandler(silence)
    try:
        # Seven-bit weights cannot overflow the 16-bit sums of CPUs without VNNI, so every CPU computes alike.
        quantize_dynamic(source, destination, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
    finally:
        logging.root.removeHandler(silence)
