"""The int8 rewrites, against the float32 graphs that they start from."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnxruntime.quantization import quantize_dynamic

from handful.bundle import open_bundle
from handful.bundle.int8 import EXACT, quantized
from handful.bundle.int8.editor import Editor
from handful.bundle.int8.probe import measure_channels
from handful.bundle.int8.products import weight_steps
from handful.bundle.trunk import embed_graph
from handful.images.decoder import decode
from handful.inputs import read_targets
from tests.promises.keep import example_pile

WIDTH, HEADS, PATCH, SIZE = 32, 2, 2, 8
PLAIN_MLP = "down = MatMul(hidden, w_down)"
RESCALED_MLP = """most = ReduceMax(hidden, last)  peaks = Max(most, one)  shrunk = Div(hidden, peaks)
    small = MatMul(shrunk, w_down)  down = Mul(small, peaks)"""
TRANSFORMER = """<ir_version: 10, opset_import: ["": 20]>
embed (uint8[n, {size}, {size}, 3] pixels) => (float[n, {width}] features) {{
    planes = Transpose <perm = [0, 3, 1, 2]> (pixels)  floats = Cast <to = 1> (planes)
    centred = Sub(floats, mean)  image = Div(centred, deviation)
    grid = Conv <strides = [{patch}, {patch}]> (image, kernel, b_patch)
    flat = Reshape(grid, to_flat)  start = Transpose <perm = [0, 2, 1]> (flat)
    x = LayerNormalization(start, g_x, b_x)
    q0 = MatMul(x, w_q)  q1 = Add(q0, b_q)  q2 = Reshape(q1, to_heads)  q = Transpose <perm = [0, 2, 1, 3]> (q2)
    k0 = MatMul(x, w_k)  k1 = Add(k0, b_k)  k2 = Reshape(k1, to_heads)  k = Transpose <perm = [0, 2, 3, 1]> (k2)
    v0 = MatMul(x, w_v)  v1 = Add(v0, b_v)  v2 = Reshape(v1, to_heads)  v = Transpose <perm = [0, 2, 1, 3]> (v2)
    scores = MatMul(q, k)  scaled = Mul(scores, scale)  {softmax}  mixed = MatMul(p, v)
    o0 = Transpose <perm = [0, 2, 1, 3]> (mixed)  o1 = Reshape(o0, to_tokens)  o2 = MatMul(o1, w_o)  o = Add(o2, b_o)
    middle = Add(start, o)  y = LayerNormalization(middle, g_y, b_y)
    up0 = MatMul(y, w_up)  up = Add(up0, b_up)  hidden = Gelu(up)  {mlp}  m = Add(down, b_down)
    end = Add(middle, m)  z = LayerNormalization(end, g_z, b_z)
    {ending}
}}"""
PLAIN_SOFTMAX = "p = Softmax(scaled)"
POOLED = "features = ReduceMean <keepdims = 0> (z, second)"
VARIANTS = {
    "plain": {},
    "rescaled tokens": {"mlp": RESCALED_MLP},
    "many tokens": {"size": 36},
    "merged tokens": {"softmax": "sized = Add(scaled, log_sizes)  p = Softmax(sized)"},
    **{
        f"the stream less its mean over {axis}": {
            "ending": f"mid = ReduceMean(end, {axis})  rest = Sub(end, mid)  both = Add(z, rest)"
            "  features = ReduceMax <keepdims = 0> (both, second)"
        }
        for axis in ("channels", "second")
    },
    "a last Gemm": {
        "ending": "pooled = ReduceMean <keepdims = 0> (z, second)  features = Gemm <transB = 1> (pooled, w_q, b_q)"
    },
    **{
        f"{name} is read again": {
            "ending": f"both = Add(z, {name})  features = ReduceMean <keepdims = 0> (both, second)"
        }
        for name in ("x", "k1", "v1", "o1", "o", "middle", "m")
    },
}
each_variant = pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)


def transformer(size=SIZE, mlp=PLAIN_MLP, ending=POOLED, softmax=PLAIN_SOFTMAX):
    random, tokens = np.random.default_rng(0), (size // PATCH) ** 2
    floats = {f"w_{name}": random.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)) for name in ("q", "k", "v", "o", "up", "down")}
    floats |= {f"b_{name}": random.normal(0, 0.3, WIDTH) for name in ("patch", *"qkvoxyz", "up", "down")}
    floats |= {f"g_{name}": random.normal(1, 0.5, WIDTH) * (np.arange(WIDTH) > 0) for name in "xyz"}
    floats |= {"kernel": random.normal(0, 0.3, (WIDTH, 3, PATCH, PATCH)), "scale": 0.25, "one": 1}
    floats |= {"mean": [[[124]], [[116]], [[104]]], "deviation": [[[58]], [[57]], [[56]]]}
    integers = {"to_flat": [-1, WIDTH, tokens], "to_heads": [-1, tokens, HEADS, WIDTH // HEADS], "last": [2]}
    integers |= {"to_tokens": [-1, tokens, WIDTH], "second": [1], "channels": [-1]}
    floats |= {"log_sizes": np.log(random.integers(1, 9, (1, 1, 1, tokens)))}
    text = TRANSFORMER.format(size=size, width=WIDTH, patch=PATCH, mlp=mlp, ending=ending, softmax=softmax)
    model = onnx.parser.parse_model(text)
    for constants, kind in ((floats, np.float32), (integers, np.int64)):
        for name, values in constants.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(values, kind), name))
    return model


def images(size=SIZE):
    noise = np.random.default_rng(1).integers(0, 256, (4, size, size, 3), np.uint8)
    return np.concatenate([noise, np.zeros_like(noise[:1]), np.full_like(noise[:1], 255)])


def run(model, pixels):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    return np.concatenate([session.run(None, {"pixels": image[None]})[0] for image in pixels])


def in_int8(variant, folder):
    onnx.save(transformer(**variant), folder / "float.onnx")
    return quantized(folder / "float.onnx", variant.get("size", SIZE))


def operators(model):
    return Counter(node.op_type for node in model.graph.node)


@each_variant
def test_the_exact_rewrites_keep_the_features(variant):
    size, graph = variant.get("size", SIZE), Editor(transformer(**variant))
    measure_channels(graph, size)
    expected = run(transformer(**variant), images(size))
    np.testing.assert_allclose(run(graph.rewritten(*EXACT), images(size)), expected, atol=2e-5)


@each_variant
def test_the_int8_graph_is_standard_onnx_and_near_float32(variant, tmp_path):
    model, pixels = in_int8(variant, tmp_path), images(variant.get("size", SIZE))
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    expected = run(transformer(**variant), pixels)
    assert (np.linalg.norm(run(model, pixels) - expected, axis=1) < 0.03 * np.linalg.norm(expected, axis=1)).all()


@pytest.mark.parametrize(
    ("name", "products"), [("plain", 9), ("merged tokens", 9), ("many tokens", 8), ("a last Gemm", 10)]
)
def test_the_products_become_int8(name, products, tmp_path):
    assert operators(in_int8(VARIANTS[name], tmp_path))["MatMulInteger"] == products


class MatMulInteger(OpRun):
    """As x86 computes it without VNNI: the products of each two neighbours are added in 16 bits, which saturate."""

    def _run(self, a, b, zero=0):
        products = a[..., None].astype(np.int64) * b[..., None, :, :]
        pairs = (products[..., ::2, :] + products[..., 1::2, :]).clip(-(2**15), 2**15 - 1)
        return ((pairs.sum(-2) - int(zero) * b.sum(-2, keepdims=True)).astype(np.int32),)


@pytest.mark.parametrize("name", ["plain", "rescaled tokens"])
def test_a_cpu_without_vnni_gets_the_same_features(name, tmp_path):
    model = in_int8(VARIANTS[name], tmp_path)
    exact, saturating = ReferenceEvaluator(model), ReferenceEvaluator(model, new_ops=[MatMulInteger])
    for image in images():
        np.testing.assert_array_equal(*(each.run(None, {"pixels": image[None]})[0] for each in (exact, saturating)))


def test_no_bytes_can_overflow_with_the_rounded_weights():
    columns = [[1, 1, 1], [-1, -1, 0], [1, -1, 1], [0, 0, 0], [63.5, 63.5, 0], [0, 0, 9]]
    weight = np.c_[np.transpose(columns), np.random.default_rng(0).normal(size=(3, 1000))].astype(np.float32)
    rounded = np.rint(weight / weight_steps(weight, error=0.5))
    assert np.abs(rounded).max() == 127 and 255 * np.abs(rounded[0] + rounded[1]).max() < 2**15


def shipped(name, count, settings):
    """Its graphs in float32 and in int8, and the pixels of some photos."""
    bundle = open_bundle(name, settings)
    trunks = (bundle.manifest.trunk.model_copy(update={"precision": each}) for each in ("float32", "int8"))
    exact, ours = (embed_graph(bundle.folder, trunk, cuda=False, cache=settings.cache) for trunk in trunks)
    sources = read_targets(example_pile()[:count], settings)
    return exact, ours, [decode(source, bundle.manifest.preprocessing.size, settings) for source in sources]


@pytest.mark.parametrize(("name", "blocks", "count"), [("sca", 12, 12), ("detail", 8, 2)])
def test_a_shipped_trunk_is_all_int8_and_nearer_float32_than_plain_int8(name, blocks, count, settings, tmp_path):
    exact, ours, pixels = shipped(name, count, settings)
    assert operators(onnx.load(ours))["MatMulInteger"] == 1 + 8 * blocks
    plain = tmp_path / "plain.onnx"
    quantize_dynamic(exact, plain, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
    expected = run(exact, pixels)
    assert np.linalg.norm(run(ours, pixels) - expected) < np.linalg.norm(run(plain, pixels) - expected)


def test_a_merging_trunk_gets_every_rewrite_and_stays_near_float32(settings):
    """Any rounding changes which tokens merge, so a finer one need not be nearer."""
    exact, ours, pixels = shipped("default", 12, settings)
    counts, expected = operators(onnx.load(ours)), run(exact, pixels)
    assert counts["MatMulInteger"] == 1 + 8 * 12 + 2 * 2  # Each merge has a network of two layers.
    assert counts["LayerNormalization"] == 4  # Those of the views. The blocks' are RMS norms.
    assert np.linalg.norm(run(ours, pixels) - expected) < 0.25 * np.linalg.norm(expected - np.roll(expected, 1, 0))
