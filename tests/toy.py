"""A tiny offline bundle, and images that it can tell apart.

The trunk averages an image down to 4 x 4. The head is nearest-centroid, and its "critic" moves the centroids
towards the targets, so that a transductive answer really depends on the pile.
"""

import hashlib
import io
import zlib
from pathlib import Path

import numpy as np
import onnx
from onnx.parser import parse_model
from PIL import Image
from safetensors.numpy import save_file

from handful.bundle.manifest import Accepts, HeadRecord, Manifest, Outputs, Preprocessing, Trunk

SIZE = 16
COLOURS = {
    "blue": (40, 60, 210),
    "green": (40, 190, 60),
    "red": (210, 40, 40),
    "yellow": (220, 210, 40),
    "purple": (150, 40, 190),
    "black": (25, 25, 25),
}
CLASSES = ("blue", "green", "red")

HEADER = '<ir_version: 9, opset_import: ["": 18]>'


def pixels(colour, seed=0, size=(40, 30)):
    """uint8 [height, width, 3]: smooth blotches around a colour. Each seed gives another image."""
    random = np.random.default_rng([seed, zlib.crc32(colour.encode())])
    blotches = np.clip(COLOURS[colour] + random.normal(0, 35, (4, 4, 3)), 0, 255).astype(np.uint8)
    return np.array(Image.fromarray(blotches).resize(size, Image.Resampling.BILINEAR))


def encode(image, format="PNG", **options):
    """The bytes of an array or PIL image saved as a file."""
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, format, **options)
    return file.getvalue()


def png(colour, seed=0, size=(40, 30)):
    return encode(pixels(colour, seed, size))


def support(classes=CLASSES, shots=3, seed=0):
    """{label: [PNG bytes]}"""
    return {colour: [png(colour, 1000 * seed + shot) for shot in range(shots)] for colour in classes}


def targets(classes=CLASSES, each=2, seed=0):
    """([PNG bytes], [true label]), none of them in any `support`."""
    truth = [colour for colour in classes for _ in range(each)]
    return [png(colour, 10**9 + 100_000 * seed + number) for number, colour in enumerate(truth)], truth


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def write_task(folder, classes=CLASSES, shots=3, each=2, seed=0):
    """Write `support/<class>/<n>.png` and `target/<class>-<n>.png`. Returns {target name: true label}, sorted."""
    for colour, images in support(classes, shots, seed).items():
        for shot, image in enumerate(images):
            write(folder / "support" / colour / f"{shot}.png", image)
    truth = {}
    for number, (image, colour) in enumerate(zip(*targets(classes, each, seed), strict=True)):
        truth[write(folder / "target" / f"{colour}-{number}.png", image).name] = colour
    return dict(sorted(truth.items()))


def write_bundle(folder, *, size=SIZE, sharpness=1.0, trunk=True, extras=True, head="traced", **accepts):
    """Write a bundle, named after `folder`, and return that.

    Another `sharpness` is another model. Without `trunk` the graphs read pixels, and without `extras` there is
    no `unknown` and no doubt. `accepts` are fields of the manifest's `Accepts`.
    """
    folder = Path(folder)
    folder.mkdir(parents=True)
    graphs = {"adapt.onnx": _adapt(size, trunk, extras), "predict.onnx": _predict(size, trunk, extras)}
    if trunk:
        graphs["embed.onnx"] = f"""embed (uint8[B,{size},{size},3] pixels) => (float[B,48] features) {{
            {_pool("pixels", size)} }}"""
    for name, text in graphs.items():
        onnx.save(parse_model(HEADER + text), folder / name)
    save_file({"sharpness": np.array(sharpness, np.float32)}, folder / "weights.safetensors")
    (folder / "README.md").write_text("A toy model for tests.\n")
    manifest = Manifest(
        name=folder.name,
        method="nearest centroid",
        description="Tells colours apart.",
        preprocessing=Preprocessing(size=size),
        trunk=Trunk() if trunk else None,
        head=HeadRecord(kind=head),
        accepts=Accepts(**accepts),
        outputs=Outputs(critic=True, unknown=extras, doubt=extras),
        files={path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(folder.iterdir())},
        config={},
        data={},
        scores={},
    )
    (folder / "manifest.json").write_text(manifest.model_dump_json(indent=1))
    return folder


def _pool(name, size):
    cell = size // 4
    return f"""
        floats = Cast <to = 1> ({name})
        planes = Transpose <perm = [0, 3, 1, 2]> (floats)
        cells = AveragePool <kernel_shape = [{cell}, {cell}], strides = [{cell}, {cell}]> (planes)
        flat = Flatten (cells)
        white = Constant <value_float = 255.0> ()
        features = Div (flat, white)"""


def _input(name, rows, size, trunk):
    """The declaration of a graph's image input, and the nodes that make `features` of it."""
    if trunk:
        return f"float[{rows},48] {name}", f"features = Identity ({name})"
    return f"uint8[{rows},{size},{size},3] {name}", _pool(name, size)


CONSTANTS = """
    second = Constant <value_ints = [1]> ()
    last = Constant <value_ints = [-1]> ()
    one = Constant <value_float = 1.0> ()
    far = Constant <value_float = 3.0> ()"""


def _classify(centroids, out):
    """Nodes from `features` to probabilities `out`, and to `out`_far: how far the nearest centroid is, 0 to 1."""
    return f"""
        {out}_rows = Unsqueeze (features, second)
        {out}_gaps = Sub ({out}_rows, {centroids})
        {out}_distances = ReduceSumSquare <keepdims = 0> ({out}_gaps, last)
        {out}_scaled = Mul ({out}_distances, "weights.sharpness")
        {out}_logits = Neg ({out}_scaled)
        {out} = Softmax ({out}_logits)
        {out}_nearest = ReduceMin <keepdims = 0> ({out}_distances, last)
        {out}_excess = Sub ({out}_nearest, far)
        {out}_far = Sigmoid ({out}_excess)"""


def _adapt(size, trunk, extras):
    declaration, features = _input("support", "S", size, trunk)
    return f"""adapt ({declaration}, float[S,N] labels, float "weights.sharpness")
        => (float[N,48] "state.sums", float[N,1] "state.counts" {", float[S] doubt" if extras else ""}) {{
        {CONSTANTS} {features}
        members = Transpose (labels)
        "state.sums" = MatMul (members, features)
        "state.counts" = ReduceSum (members, last)
        centroids = Div ("state.sums", "state.counts")
        {_classify("centroids", "fit")}
        own = Mul (fit, labels)
        agreement = ReduceSum <keepdims = 0> (own, last)
        doubt = Sub (one, agreement) }}"""


def _predict(size, trunk, extras):
    declaration, features = _input("target", "T", size, trunk)
    return f"""predict ({declaration}, float[N,48] "state.sums", float[N,1] "state.counts", float "weights.sharpness")
        => (float[T,N] before, float[T,N] after {", float[T] unknown_before, float[T] unknown" if extras else ""}) {{
        {CONSTANTS} {features}
        centroids = Div ("state.sums", "state.counts")
        {_classify("centroids", "before")}
        members = Transpose (before)
        target_sums = MatMul (members, features)
        target_counts = ReduceSum (members, last)
        sums = Add ("state.sums", target_sums)
        counts = Add ("state.counts", target_counts)
        moved = Div (sums, counts)
        {_classify("moved", "after")}
        unknown_before = Identity (before_far)
        unknown = Identity (after_far) }}"""
