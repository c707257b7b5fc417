"""One ONNX graph, ready to run on its device."""

import ctypes
import os
import threading
import time
import weakref
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from handful.core.errors import ModelError
from handful.core.threads import Watch, run_watched
from handful.onnx import driver
from handful.onnx.device import Device, gpu_number
from handful.onnx.sessions import one_line, open_session, ort, run_options

Tensor: TypeAlias = ort.OrtValue

WATCHED_FROM_BYTES = 4 << 20
"""A run with smaller inputs ends so soon that it is not worth a thread to watch it."""

_graphs: "weakref.WeakSet[Graph]" = weakref.WeakSet()


class Graph:
    """An ONNX file or its bytes. Any number of threads may run it, and on a CPU so may a forked process."""

    def __init__(
        self,
        source: Path | bytes,
        device: Device,
        *,
        threads: int,
        fixed_shapes: bool,
        small_only: bool = False,
        name: str = "the graph",
    ) -> None:
        """Errors speak of bytes by `name`, and of a file by its path."""
        self.name = name if isinstance(source, bytes) else str(source)
        self.device = device
        self._gpu = gpu_number(device)
        self._keeps_memory = fixed_shapes or small_only
        source = source if isinstance(source, bytes) else Path(source).absolute()
        self._open = partial(
            open_session, source, self._gpu, threads=threads, fixed_shapes=fixed_shapes, small_only=small_only
        )
        self._opened: ort.InferenceSession | None = None
        self._opening = threading.Lock()
        self._runs: set[ort.RunOptions] = set()
        self._last_used = time.monotonic()
        _graphs.add(self)
        session = self._session()
        self.input_shapes = {node.name: node.shape for node in session.get_inputs()}
        self.output_shapes = {node.name: node.shape for node in session.get_outputs()}

    def run(
        self,
        inputs: Mapping[str, np.ndarray | Tensor],
        keep_on_device: Collection[str] = (),
        watch: Watch | None = None,
    ) -> dict[str, Tensor]:
        """Feed the graph those of `inputs` that it declares. Outputs come to the host unless named here.

        `watch` is called during a long run. If it raises, the run ends before its next node.
        """
        if missing := [name for name in self.input_shapes if name not in inputs]:
            raise ModelError(f"{self.name} failed to run: nothing gives its input {missing[0]}")
        given = [inputs[name] for name in self.input_shapes]
        values = [place(value, "cpu") if isinstance(value, np.ndarray) else value for value in given]
        options = run_options(None if self._keeps_memory else self._gpu)
        run = partial(self._run, values, keep_on_device, options)
        if watch is None or sum(value.tensor_size_in_bytes() for value in values) < WATCHED_FROM_BYTES:
            return run()
        return run_watched(run, watch, stop=partial(setattr, options, "terminate", True))

    def _run(self, values: list[Tensor], keep_on_device: Collection[str], options: ort.RunOptions) -> dict[str, Tensor]:
        self._runs.add(options)
        try:
            session = self._session()
            binding = session.io_binding()
            for name, value in zip(self.input_shapes, values, strict=True):
                binding.bind_ortvalue_input(name, value)
            for name in self.output_shapes:
                binding.bind_output(name, *_location(self.device if name in keep_on_device else "cpu"))
            session.run_with_iobinding(binding, options)
            binding.synchronize_outputs()
            return dict(zip(self.output_shapes, binding.get_outputs(), strict=True))
        except ModelError:
            raise
        except Exception as error:
            raise ModelError(f"{self.name} failed to run: {one_line(error)}") from error
        finally:
            self._last_used = time.monotonic()
            self._runs.remove(options)

    def _session(self) -> ort.InferenceSession:
        with self._opening:
            if self._opened is None:
                if self._gpu is not None and (fault := driver.fork_fault()):
                    raise ModelError(fault)
                try:
                    self._opened = self._open()
                except Exception as error:  # ONNX Runtime's errors share no other base.
                    raise ModelError(f"{self.name} cannot be loaded: {one_line(error)}") from error
            return self._opened

    def _disown_session(self) -> None:
        """In a forked child. Freeing the session would wait for ever for the parent's threads, so it is leaked."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._opened))
        self._opened, self._opening = None, threading.Lock()


def close_idle_sessions(seconds: float) -> None:
    """Free the memory of the graphs that have not run for that long. Each opens again at its next run."""
    for graph in list(_graphs):
        if not graph._runs and time.monotonic() - graph._last_used >= seconds and graph._opening.acquire(False):
            graph._opened = None
            graph._opening.release()


def place(array: np.ndarray, device: Device) -> Tensor:
    return ort.OrtValue.ortvalue_from_numpy(np.asarray(array, order="C"), *_location(device))


def _location(device: Device) -> tuple[str, int]:
    return str(device), gpu_number(device) or 0


def _after_fork() -> None:
    for graph in _graphs:
        graph._disown_session()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
