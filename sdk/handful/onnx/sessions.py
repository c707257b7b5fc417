"""ONNX Runtime, imported and set up in one way for all our graphs."""

import os
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read on import.
import onnxruntime as ort

CUDA = "CUDAExecutionProvider"
CPU = "CPUExecutionProvider"
FATAL_ONLY = 4  # Failures reach the caller as exceptions, so the log would only repeat them.


def open_session(
    source: Path | bytes, gpu: int | None, *, threads: int, fixed_shapes: bool, small_only: bool = False
) -> ort.InferenceSession:
    """A session on that GPU, or on the CPU for None. `small_only` promises that no run keeps much memory."""
    options = ort.SessionOptions()
    options.log_severity_level = FATAL_ONLY
    options.intra_op_num_threads = threads
    # A trunk's hundreds of small steps would each wait for a sleeping thread. No thread spins between runs.
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(fixed_shapes)))
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # An arena saves a quarter of the time but never shrinks, so one large task would cost its memory for good.
    options.enable_cpu_mem_arena, options.enable_mem_pattern = fixed_shapes or small_only, fixed_shapes
    if gpu is None and not options.enable_cpu_mem_arena:
        # In the traced order, with each tensor freed after its last use, a large task peaks a quarter lower.
        options.execution_order, options.enable_mem_reuse = ort.ExecutionOrder.PRIORITY_BASED, False
    # TF32 keeps 10 bits of a float32 product, which an inner loop's steps would magnify.
    cuda = {"device_id": str(gpu), "use_tf32": "0", "arena_extend_strategy": "kSameAsRequested"}  # Else it doubles.
    providers = [CPU] if gpu is None else [(CUDA, cuda), CPU]
    session = ort.InferenceSession(source, options, providers, enable_fallback=False)
    if gpu is not None and CUDA not in session.get_providers():
        raise RuntimeError("ONNX Runtime could not start CUDA")  # It falls back to the CPU in silence.
    return session


def run_options(gpu_to_free: int | None) -> ort.RunOptions:
    """CUDA's arena cannot be turned off, so a run that may be large gives back what it took on that GPU."""
    options = ort.RunOptions()
    if gpu_to_free is not None:
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", f"gpu:{gpu_to_free}")
    return options


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())
