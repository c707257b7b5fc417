"""A bound on the memory of tables."""

from handful.core.errors import LimitError
from handful.inputs.source import Source

PACKED_MIB, UNPACKED_MIB = 256, 4096
# The bytes of memory that a byte of text and a cell take. A row takes as much as ten cells, however few it has.
TEXT_BYTES, CELL_BYTES, LEAST_CELLS = 8, 128, 10


class Budget:
    """The memory that a data set's tables may take together. A small ZIP or Parquet file may unpack to a huge one."""

    def __init__(self, is_packed: bool) -> None:
        self.is_packed = is_packed
        self._left = (PACKED_MIB if is_packed else UNPACKED_MIB) << 20

    def spend(self, size: int, table: Source) -> None:
        self._left -= size
        if self._left < 0:
            fix = " inside a ZIP: unpack it and pass the folder" if self.is_packed else ": pass fewer rows"
            raise LimitError(f"{table.name} is too large to be read{fix}")
