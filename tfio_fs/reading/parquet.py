"""Reading a Parquet file's footer, for logic/prefetch/columns.py. A fault only loses speed."""

from __future__ import annotations

import functools
from collections.abc import Callable

from tfio_fs import errors
from tfio_fs.access.location import Location
from tfio_fs.logic.prefetch.columns import Layout
from tfio_fs.logic.prefetch.habits import Tables
from tfio_fs.logic.ranges import Range
from tfio_fs.logic.sizes import KIB, MIB

MAGIC = b"PAR1"

_LEAST_TAIL = 64 * KIB  # what pyarrow reads first
_LARGEST_FOOTER = 8 * MIB


def is_named_so(location: Location) -> bool:
    return location.name.lower().endswith((".parquet", ".parq", ".pq"))


def tail(location: Location) -> tuple[int, int]:
    """The (offset, n) to open it with: a footer like the last one, where the store can find it."""
    size = min(location.store.habits.tables.footer_size, location.store.blocks.max_bytes // 8)
    return (-size, size) if location.store.plugin.reads_from_end and size else (0, 1)


def read_layout(read: Callable[[int, int], bytes], size: int, tables: Tables) -> Layout | None:
    """`read` takes an offset and a length."""
    end = read(size - 8, 8) if size > 12 else b""
    length = int.from_bytes(end[:4], "little") + 8
    if end[4:] != MAGIC or length > min(size, _LARGEST_FOOTER):
        return None
    tables.footer_size = max(_LEAST_TAIL, min(MIB, length * 5 // 4))
    with errors.ignoring(Exception):
        return _parse(read(size - length, length), size)
    return None


@functools.lru_cache(2)  # a reader often opens a file once for its footer, and again for its data
def _parse(footer: bytes, size: int) -> Layout:
    import pyarrow
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_metadata(pyarrow.BufferReader(footer))

    @functools.lru_cache(4096)
    def chunk(group: int, column: int) -> Range:
        with errors.ignoring(Exception):
            found = metadata.row_group(group).column(column)
            start = min(found.dictionary_page_offset or size, found.data_page_offset)
            if 0 <= start <= start + found.total_compressed_size <= size:
                return start, start + found.total_compressed_size
        return size, size

    names = [metadata.schema.column(number).path for number in range(metadata.num_columns)]
    return Layout(size, metadata.num_row_groups, names, chunk)
