"""Random access to TFRecord and ArrayRecord shards, local or remote, without TensorFlow."""

import functools
import resource
import struct
from collections.abc import Iterator
from typing import Any

import fsspec

from jaxcl.runtime.errors import JaxclError

# A TFRecord is a length, its checksum, the payload, and the payload's checksum.
_HEADER = struct.Struct("<QI")
_FOOTER_BYTES = 4
_RECORDS_A_READ = 256
_OPEN_FILES = 10_000


def _is_array_record(path: str) -> bool:
    return ".array_record" in path.rpartition("/")[2]


def scan(path: str) -> Iterator[tuple[int, int, bytes]]:
    """Yields each record in order, after the `start` and `stop` with which `fetch` finds it."""
    if _is_array_record(path):
        reader = _array_record_reader(path)
        for first in range(0, reader.num_records(), _RECORDS_A_READ):
            records = reader.read(first, min(first + _RECORDS_A_READ, reader.num_records()))
            yield from ((row, row + 1, record) for row, record in enumerate(records, first))
        return
    with fsspec.open(path, "rb", expand=False) as file:
        while header := file.read(_HEADER.size):
            start = file.tell()
            length = _HEADER.unpack(header.ljust(_HEADER.size))[0] & (2**31 - 1)
            record = file.read(length + _FOOTER_BYTES)
            if len(record) < length + _FOOTER_BYTES:
                raise JaxclError(f"{path} is cut short: prepare or copy it again")
            yield start, start + length, record[:length]


def fetch(path: str, start: int, stop: int) -> bytes:
    if _is_array_record(path):
        return _array_record_reader(path).read([start])[0]
    return _file_system(path).cat_file(path, start, stop)


@functools.cache
def _file_system(path: str) -> fsspec.AbstractFileSystem:
    return fsspec.url_to_fs(path)[0]


@functools.cache
def _array_record_reader(path: str) -> Any:
    from array_record.python.array_record_module import ArrayRecordReader

    # Readers stay open, and ImageNet has more shards than the usual limit on open files.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    # These options suit random access; the defaults read far ahead.
    options = "readahead_buffer_size:0,max_parallelism:0"
    return ArrayRecordReader(path, options, file_reader_buffer_size=2**15)
