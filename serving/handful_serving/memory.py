"""A worker's memory: what a task will need, who has to wait for it, and when the caches make way."""

import asyncio
import gc
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import psutil

from handful.core.errors import BusyError, LimitError
from handful.core.shared_memory import empty_shared_memories
from handful.features.mapped import MAX_BYTES_IN_MEMORY
from handful.features.rows import FEATURE_TYPE
from handful.heads.pile import FEW_BESIDE_KEPT
from handful.heads.recall import MOST_PAIRS
from handful.images.pixels.budget import return_freed_memory
from handful.inputs import Support
from handful.onnx.graph import close_idle_sessions
from handful.pipeline.pipeline import Pipeline

logger = logging.getLogger("bentoml.handful")

# Rounded up from the shipped heads' peaks. `python -m benchmarks.worst_cases` checks the worker's total.
SUPPORT_COPIES = 3
"""Of the support's features: as uploaded, as stacked, and inside the head."""
ROWS_A_CLASS = 24
BYTES_A_PAIR_OF_EXAMPLES = 32
BYTES_A_PROBABILITY = 24
POINT_COPIES, SPARE_ANCHORS, BYTES_A_PAIR_OF_POINTS, BYTES_OF_EVIDENCE = 5, 128, 400, 1500
"""For the set head, which compares all its points in every view, and has a state for each point and class."""
BYTES_A_MAP = 32 << 10
MAPPING_BYTES = 160 << 20

MOST_BYTES = 1_900_000_000
LARGE_NEED = 300_000_000
CROWDED_BYTES = 1_400_000_000
CHECK_SECONDS = 0.05
IDLE_SECONDS, COLLECT_SECONDS = 1, 2


def working_memory(model: Pipeline, support: Support | None, targets: int) -> int:
    """About how many bytes the task takes at its peak, apart from decoding, which has a budget of its own."""
    if support is None:
        return min(targets * _row_bytes(model), MAX_BYTES_IN_MEMORY)
    examples, classes = len(support.sources), len(support.classes)
    adapting = (
        SUPPORT_COPIES * examples * _row_bytes(model) + BYTES_A_PAIR_OF_EXAMPLES * _compared(model, examples) ** 2
    )
    return adapting + _head_memory(model, _compared(model, examples), classes, len(support.pile), targets)


def labelling_memory(model: Pipeline, examples: int, classes: int, pile: int, targets: int) -> int:
    """The same for a support that has been adapted to. A few targets are answered without reading its pile again."""
    pairs = _compared(model, examples) * min(targets, model.bundle.manifest.accepts.targets_per_pass)
    read_again = pile if FEW_BESIDE_KEPT * targets > pile else 0
    return BYTES_A_PAIR_OF_EXAMPLES * pairs + _head_memory(model, 0, classes, read_again, targets)


def _row_bytes(model: Pipeline) -> int:
    record = model.encoder.record
    return FEATURE_TYPE.itemsize * (record.width if record else 3 * model.bundle.manifest.preprocessing.size**2)


def _compared(model: Pipeline, examples: int) -> int:
    condensing = model.bundle.manifest.condensing
    return min(examples, condensing.most_examples) if condensing else examples


def _head_memory(model: Pipeline, compared: int, classes: int, pile: int, targets: int) -> int:
    """`compared` is the examples that are being adapted to."""
    manifest, row = model.bundle.manifest, _row_bytes(model)
    head = MAPPING_BYTES + BYTES_A_MAP * targets if manifest.outputs.maps else ROWS_A_CLASS * classes * row
    pairs = BYTES_A_PROBABILITY * classes * targets
    if manifest.outputs.recall:
        read = min(targets + pile, manifest.accepts.targets_per_pass)
        points = max(compared, min(compared, classes + SPARE_ANCHORS) + read)
        head = POINT_COPIES * points * row + BYTES_A_PAIR_OF_POINTS * points**2
        pairs += BYTES_OF_EVIDENCE * classes * max(compared, min(read, MOST_PAIRS // classes))
    return min(targets * row, MAX_BYTES_IN_MEMORY) + head + pairs


class MemoryPool:
    """First come, first served. A request that needs more than the whole pool has it alone."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._in_line: deque[tuple[int, asyncio.Event]] = deque()
        """Those that hold memory, and behind them those that wait."""

    def has_room(self, need: int) -> bool:
        return not self._in_line or sum(each for each, _ in self._in_line) + need <= self.size

    @asynccontextmanager
    async def hold(self, need: int) -> AsyncIterator[None]:
        self._in_line.append(place := (need, asyncio.Event()))
        try:
            self._admit()
            await place[1].wait()
            yield
        finally:
            self._in_line.remove(place)
            self._admit()

    def _admit(self) -> None:
        total = 0
        for number, (need, admitted) in enumerate(self._in_line):
            total += need
            if number == 0 or total <= self.size:
                admitted.set()


def make_room_when_crowded() -> None:
    """Runs for good, in a thread. Full caches, every model and the largest tasks would not fit in 2 GB together."""
    process, was_crowded, collected = psutil.Process(), False, 0.0
    while True:
        time.sleep(CHECK_SECONDS)
        if process.memory_info().rss > CROWDED_BYTES:
            if time.monotonic() > collected + COLLECT_SECONDS:
                gc.collect()  # The traceback of a request that failed or was stopped holds its features in a cycle.
                collected = time.monotonic()
            return_freed_memory()
        if is_crowded := process.memory_info().rss > CROWDED_BYTES:
            _make_room(IDLE_SECONDS)
            if not was_crowded:
                logger.info(
                    "Emptied the caches and closed idle graphs, since the worker held more than %.1f GB",
                    CROWDED_BYTES / 1e9,
                )
        was_crowded = is_crowded


def make_room_for(need: int) -> None:
    """Before a task starts. A large one takes its memory faster than `make_room_when_crowded` could free any."""
    if need > LARGE_NEED:
        gc.collect()
        return_freed_memory()
        if psutil.Process().memory_info().rss + need > MOST_BYTES:
            _make_room(IDLE_SECONDS)


def admit_image(requests: Callable[[], int], image: object, cost: int) -> None:
    """A large image is decoded beside all that the worker holds, which no estimate made from a form can foresee."""
    process = psutil.Process()
    if process.memory_info().rss + cost > MOST_BYTES:
        gc.collect()
        _make_room(0)
    if process.memory_info().rss + cost > MOST_BYTES:
        lack = f"{image} needs {cost >> 20:,} MiB to decode, which the server does not have"
        if requests() > 1:
            raise BusyError(f"{lack} now: try again soon")
        raise LimitError(f"{lack} beside this task: shrink the image, as handful.Client does")


def _make_room(idle_seconds: float) -> None:
    empty_shared_memories()
    close_idle_sessions(idle_seconds)
    return_freed_memory()
