"""Parquet, with paths or with the images themselves."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from handful.core.errors import HandfulError, TaskError
from handful.inputs.layouts.tables.budget import Budget
from handful.inputs.layouts.tables.records import RawRow
from handful.inputs.source import Source


def records(table: Source, budget: Budget) -> Iterator[RawRow]:
    from pyarrow import parquet

    try:
        with table.open() as stream, parquet.ParquetFile(stream) as file:
            stated = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
            budget.spend(stated, table)
            classes, number = _class_names(file.schema_arrow.metadata), 0
            # One large value may be stored once and stand in every row, so a ZIP's rows are unpacked two at a time.
            for batch in file.iter_batches(2 if budget.is_packed else 256, use_threads=False):
                budget.spend(max(0, batch.nbytes - stated), table)
                stated = max(0, stated - batch.nbytes)
                for row in batch.to_pylist():
                    labels = {column: names.get(row[column]) for column, names in classes.items() if column in row}
                    yield f"{table.name}, row {(number := number + 1)}", row | labels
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
