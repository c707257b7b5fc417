"""CUDA graphs. An update is thousands of small kernels, which a GPU runs faster than Python can launch them."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Generic, TypeVar

import torch

from handful_training.parts.task import TaskTensors

Outcome = TypeVar("Outcome")


class CudaGraphReplay(Generic[Outcome]):
    """Calls `work` once, so that the libraries set themselves up, then records its kernels and plays them back.

    The tasks must keep their shape. `work` must not read values back to the host, and must change tensors in place.
    Each call overwrites the last one's outcome.
    """

    def __init__(self, work: Callable[[Sequence[TaskTensors]], Outcome]) -> None:
        self._work = work
        self._stream = torch.cuda.Stream()
        self._batches: list[TaskTensors] = []
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batches: Sequence[TaskTensors]) -> Outcome:
        if not self._batches:
            self._batches = [TaskTensors(*(part.clone() for part in batch)) for batch in batches]
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                outcome = self._work(self._batches)
            torch.cuda.synchronize()
            return outcome
        for recorded, part in zip(chain(*self._batches), chain(*batches), strict=True):
            recorded.copy_(part)
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._outcome = self._work(self._batches)
        self._graph.replay()
        return self._outcome
