"""Compare a model's int8 trunk with the whole trunk in plain dynamic int8, as ONNX Runtime's own quantizer makes it.

    python -m benchmarks.speed_trunks --data FOLDER_OF_SETS [--model M] [--images N] [--tasks N] [--smaller PIXELS]

The trunks take turns on one thread, and the times are CPU times.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import handful
from benchmarks import speed_turns
from benchmarks.speed_turns import Trunk, accuracies, difference, head_of, in_onnx_runtime, own_graph, whole_graph


def on_fewer_pixels(model: handful.Model, size: int) -> Trunk:
    trunk = in_onnx_runtime(whole_graph(model, "int8", size))
    return lambda images: trunk(np.stack([Image.fromarray(each).resize((size, size)) for each in images]))


def main() -> None:
    from onnxruntime.quantization import quantize_dynamic  # After handful, which turns its telemetry off.

    parser = speed_turns.parser_of(__doc__)
    parser.add_argument("--smaller", type=int, help="also run the whole trunk on images of this size")
    options = parser.parse_args()
    model = handful.load(options.model, "cpu")
    with TemporaryDirectory() as scratch:
        exact, plain = whole_graph(model, "float32"), Path(scratch, "plain.onnx")
        quantize_dynamic(exact, plain, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
        trunks = {"plain": in_onnx_runtime(plain), "ours": in_onnx_runtime(own_graph(model))}
    if options.smaller:
        trunks["smaller"] = on_fewer_pixels(model, options.smaller)
    turns, head = speed_turns.take_turns(model, trunks, options), head_of(model)
    theirs = turns.features["plain"]
    print(f"Error in plain int8: {turns.error('plain'):.3f}")
    if options.tasks:
        baseline = accuracies(head, theirs, theirs, options.tasks)
        print(f"Accuracy in plain int8: {baseline.mean():.2f}")
    for name in list(trunks)[1:]:
        print(f"{name}, from files to features:", turns.speed_up(name, "plain", with_decoding=True))
        print(f"{name}, error: {turns.error(name):.3f}")
        features = turns.features[name]
        for whose, examples in {"its own": features, "plain": theirs}.items() if options.tasks else ():
            scores = accuracies(head, examples, features, options.tasks)
            worst = (scores - baseline).min()
            print(f"{name}, with {whose} examples: {difference(scores, baseline)}, and {worst:+.1f} on the worst set")


if __name__ == "__main__":
    main()
