"""A small ZIP may unpack to huge tables, which are held in memory."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from handful.errors import LimitError
from handful.inputs.source import Source
from handful.inputs.table import open_text

MAX_TEXT_MIB = 32
MAX_PARQUET_MIB = 256
MAX_CELLS = 2_000_000
# A row costs as much memory as this many cells, however few it has.
CELLS_A_ROW = 10


@dataclass
class Budget:
    """What the tables of one ZIP may take together. Those on a disk are the user's own, and have no limit."""

    is_packed: bool
    spent: float = 0
    """As a share of the whole."""

    def admit(self, table: Source) -> None:
        if self.is_packed and not table.name.lower().endswith(".parquet"):
            with open_text(table) as file:
                self.spend(len(file.buffer.read((MAX_TEXT_MIB << 20) + 1)) / (MAX_TEXT_MIB << 20), table)

    def counted(self, rows: Iterable[tuple[str, Mapping[str, Any]]], table: Source) -> Iterator[Any]:
        for row in rows:
            self.spend(max(len(row[1]), CELLS_A_ROW) / MAX_CELLS, table)
            yield row

    def spend(self, share: float, table: Source) -> None:
        self.spent += share
        if self.is_packed and self.spent > 1:
            raise LimitError(f"{table.name} is too large to be read inside a ZIP: unpack it and pass the folder")
