"""Compare a model's int8 trunk with plain dynamic int8, as ONNX Runtime's own quantizer makes it.

    python -m benchmarks.speed_trunks --data FOLDER_OF_SETS [--model M] [--images N] [--tasks N]

The two take turns on one thread, and the times are CPU times.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import handful
from benchmarks.speed_turns import accuracies, difference, graph_file, head_of, in_onnx_runtime, options_of, take_turns


def main() -> None:
    from onnxruntime.quantization import quantize_dynamic  # After handful, which turns its telemetry off.

    options = options_of(__doc__)
    model = handful.load(options.model, "cpu")
    with TemporaryDirectory() as scratch:
        plain = Path(scratch, "plain.onnx")
        exact = graph_file(model, "float32")
        quantize_dynamic(exact, plain, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
        trunks = {"plain": in_onnx_runtime(plain), "ours": in_onnx_runtime(graph_file(model, "int8"))}
    turns = take_turns(model, trunks, options)
    print("Speed-up of the trunk:", turns.speed_up("ours", "plain"))
    print("From files to features:", turns.speed_up("ours", "plain", with_decoding=True))
    print(f"Error: {turns.error('ours'):.3f}, and {turns.error('plain'):.3f} in plain int8")
    if options.tasks:
        head, ours, theirs = head_of(model), turns.features["ours"], turns.features["plain"]
        baseline = accuracies(head, theirs, theirs, options.tasks)
        print(f"Accuracy in plain int8: {baseline.mean():.2f}")
        for name, examples in {"Ours": ours, "Ours, with the examples in plain int8": theirs}.items():
            print(f"{name}:", difference(accuracies(head, examples, ours, options.tasks), baseline))


if __name__ == "__main__":
    main()
