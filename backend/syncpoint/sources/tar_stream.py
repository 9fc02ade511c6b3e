"""Reads a tar archive one member at a time, in constant memory however much it unpacks to."""

import gzip
import io
import tarfile
from collections.abc import Iterator
from typing import IO, cast

# Of one member. An extended header can claim any size, and `tarfile` would read it whole.
_LONGEST_HEADER_BYTES = 100_000


class TooLongError(Exception):
    pass


class _Window:
    """A file that can be read only up to `end`."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._read, self.seek, self.tell, self.seekable = file.read, file.seek, file.tell, file.seekable
        self.end = _LONGEST_HEADER_BYTES

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.end - self.tell():
            raise tarfile.ReadError(f"a header is longer than the limit of {_LONGEST_HEADER_BYTES:,} bytes")
        return self._read(size)


def members(archive: bytes, most_bytes: int) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Takes a plain or gzipped archive. A file's content can be read until the next member is taken."""
    packed = io.BytesIO(archive)
    plain = gzip.GzipFile(fileobj=packed) if archive.startswith(b"\x1f\x8b") else packed
    window = _Window(plain)
    with plain, tarfile.open(fileobj=cast(IO[bytes], window), mode="r:") as tar:
        while member := tar.next():
            if member.size < 0 or tar.offset < member.offset_data:
                raise tarfile.ReadError("a file has a negative size")
            if tar.offset > most_bytes:
                raise TooLongError
            window.end = tar.offset + _LONGEST_HEADER_BYTES
            # It would otherwise keep every header.
            tar.members.clear()  # type: ignore[attr-defined]
            tar.pax_headers = {}
            yield member, tar.extractfile(member) if member.isfile() else None
        # Reaching the end makes gzip verify its checksum.
        plain.seek(most_bytes)
        if plain.read(1):
            raise TooLongError
