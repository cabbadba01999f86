"""Reads the rows of a Parquet file."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from vqmon.errors import VqmonError, missing_extra

MARK = b"PAR1"


def rows(source: Path | IO[bytes], name: str) -> Iterator[dict[str, Any]]:
    try:
        import pyarrow
        from pyarrow import parquet
    except ModuleNotFoundError:
        raise missing_extra("server", "Reading Parquet") from None
    try:
        # On this thread alone, since another reader may share the open file.
        file = parquet.ParquetFile(source, pre_buffer=False)
        maps = [field.name for field in file.schema_arrow if pyarrow.types.is_map(field.type)]
        for batch in file.iter_batches(1000, use_threads=False):
            for row in batch.to_pylist():
                yield row | {column: dict(row[column] or ()) for column in maps}
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise VqmonError(f"{name} is cut short or damaged: {error}") from None
