"""Parquet, with paths or with the images themselves."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from handful.core.errors import HandfulError, TaskError
from handful.inputs.layouts.tables.budget import Budget
from handful.inputs.layouts.tables.records import Values
from handful.inputs.source import Source

# The same large value may be stored once and stand in every row.
PACKED_BATCH_ROWS = 2
BATCH_ROWS = 256


def read(table: Source, budget: Budget) -> Iterator[Values]:
    for number, row in enumerate(_rows(table, budget), start=1):
        yield f"{table.name}, row {number}", row


def _rows(table: Source, budget: Budget) -> Iterator[dict[str, Any]]:
    from pyarrow import parquet

    try:
        with table.open() as stream, parquet.ParquetFile(stream) as file:
            stated = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
            budget.unpack(stated, table)
            classes = _class_names(file.schema_arrow.metadata)
            for batch in file.iter_batches(PACKED_BATCH_ROWS if budget.is_packed else BATCH_ROWS, use_threads=False):
                stated -= batch.nbytes
                if stated < 0:
                    budget.unpack(min(-stated, batch.nbytes), table)
                for row in batch.to_pylist():
                    yield row | {column: names.get(row[column]) for column, names in classes.items() if column in row}
    except (HandfulError, MemoryError):
        raise
    except Exception as error:  # Arrow and zipfile raise many classes.
        raise TaskError(f"{table.name} is not Parquet, or is damaged or cut short: export it again") from error


def _class_names(metadata: Any) -> dict[str, dict[int, str]]:
    """Hugging Face stores a `ClassLabel` as numbers, with -1 for none, and its names in the schema."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {column: dict(enumerate(kind["names"])) for column, kind in features.items() if "names" in kind}
    return {}
