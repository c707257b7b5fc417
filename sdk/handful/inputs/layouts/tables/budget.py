"""Tables are held in memory, and a small ZIP or Parquet file may unpack to a huge one."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from handful.core.errors import LimitError
from handful.inputs.source import Source
from handful.inputs.table import open_text

MAX_TEXT_MIB = 32
MAX_PACKED_PARQUET_MIB = 256
MAX_PARQUET_MIB = 4096
MAX_CELLS = 2_000_000
# A row costs as much memory as this many cells, however few it has.
CELLS_A_ROW = 10


@dataclass
class Budget:
    """What the tables of one ZIP may take together. On a disk, only Parquet has a limit."""

    is_packed: bool
    spent: float = 0
    """As a share of the whole."""

    parquet_mib: float = 0

    def admit(self, table: Source) -> None:
        if self.is_packed and not table.name.lower().endswith(".parquet"):
            with open_text(table) as file:
                self.spend(len(file.buffer.read((MAX_TEXT_MIB << 20) + 1)) / (MAX_TEXT_MIB << 20), table)

    def counted(self, rows: Iterable[tuple[str, Mapping[str, Any]]], table: Source) -> Iterator[Any]:
        for row in rows:
            self.spend(max(len(row[1]), CELLS_A_ROW) / MAX_CELLS, table)
            yield row

    def unpack(self, size: int, table: Source) -> None:
        """Parquet may hold the images themselves."""
        self.parquet_mib += size / (1 << 20)
        self.spend(size / (MAX_PACKED_PARQUET_MIB << 20), table)
        if self.parquet_mib > MAX_PARQUET_MIB:
            raise LimitError(f"{table.name} brings the Parquet data past {MAX_PARQUET_MIB:,} MiB: pass fewer rows")

    def spend(self, share: float, table: Source) -> None:
        self.spent += share
        if self.is_packed and self.spent > 1:
            raise LimitError(f"{table.name} is too large to be read inside a ZIP: unpack it and pass the folder")
