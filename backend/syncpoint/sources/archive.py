"""A tree of files, its hash, and its form as a tar archive. Every tree is checked as it is made."""

import gzip
import hashlib
import io
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple, Self

from syncpoint.contract.fields import canonical_json
from syncpoint.contract.suite import Source

MAX_ARCHIVE_BYTES = 50_000_000
MAX_UNPACKED_BYTES = 250_000_000
MAX_FILES = 50_000

# Linux's own limits.
_MOST_LINK_HOPS = 40
_LONGEST_NAME_BYTES = 255
# Half of Linux's, which leaves room for the folder that it is unpacked in.
_LONGEST_PATH_BYTES = 2_000
# Of headers and padding, for each file.
_TAR_OVERHEAD_BYTES = 2_048
_NAMED_FILES = 3


class ArchiveError(ValueError):
    pass


class ArchiveTooLargeError(ArchiveError):
    pass


class File(NamedTuple):
    # A link's content is its target.
    content: bytes
    kind: Literal["file", "executable", "link"] = "file"


class Tree:
    def __init__(self, files: Iterable[tuple[str, File]]) -> None:
        """Takes paths relative to the root, with forward slashes. Raises ArchiveError."""
        self.files: dict[str, File] = {}
        self._size = 0
        for path, file in files:
            self._add(_checked_path(path), file)
        for path, file in self.files.items():
            if blocked := next(
                (str(up) for up in PurePosixPath(path).parents if str(up) in self.files), None
            ):
                raise ArchiveError(f"{path!r} would be unpacked through {blocked!r}, which is not a folder.")
            if file.kind == "link" and leads_outside(path, self.files):
                raise ArchiveError(f"{path!r} is a link to {_target(file)!r}, which is outside the tree.")

    @classmethod
    def from_archive(cls, archive: bytes) -> Self:
        """From a tar archive, plain or through gzip."""
        try:
            if archive.startswith(b"\x1f\x8b"):
                archive = _decompressed(archive)
            with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
                return cls(_members(tar))
        except (tarfile.TarError, EOFError, OSError, zlib.error, RecursionError) as error:
            raise ArchiveError(
                f"This is not a whole tar archive ({error}). `git archive --format=tar.gz HEAD` makes one."
            ) from None

    def describe(self) -> Source:
        """The id depends on the files alone: not on their order, their times or the compression."""
        return self._source

    @cached_property
    def _source(self) -> Source:
        listing = [
            (path, file.kind, hashlib.sha256(file.content).hexdigest())
            for path, file in sorted(self.files.items())
        ]
        digest = hashlib.sha256(canonical_json(listing).encode()).hexdigest()
        return Source(id=digest, files=len(self.files), unpacked_bytes=self._size)

    def to_archive(self) -> bytes:
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=6) as tar:
            for path, file in sorted(self.files.items()):
                member = tarfile.TarInfo(path)
                if file.kind == "link":
                    member.type, member.linkname = tarfile.SYMTYPE, _target(file)
                else:
                    member.size, member.mode = (
                        len(file.content),
                        0o755 if file.kind == "executable" else 0o644,
                    )
                tar.addfile(member, io.BytesIO(file.content))
        if packed.tell() > MAX_ARCHIVE_BYTES:
            raise self._too_large(f"The archive is larger than the limit of {MAX_ARCHIVE_BYTES // 10**6} MB.")
        return packed.getvalue()

    def unpack(self, folder: Path) -> None:
        folder.mkdir()
        for path, file in self.files.items():
            (target := folder / path).parent.mkdir(parents=True, exist_ok=True)
            if file.kind == "link":
                target.symlink_to(_target(file))
            else:
                target.write_bytes(file.content)
                if file.kind == "executable":
                    target.chmod(0o755)

    def _add(self, path: str, file: File) -> None:
        if path in self.files:
            raise ArchiveError(f"{path!r} is in the archive twice.")
        self.files[path] = file
        self._size += len(file.content)
        if len(self.files) > MAX_FILES:
            raise ArchiveTooLargeError(f"The tree has more than the limit of {MAX_FILES:,} files.")
        if self._size > MAX_UNPACKED_BYTES:
            raise self._too_large(_UNPACKS_TOO_LARGE)

    def _too_large(self, message: str) -> ArchiveTooLargeError:
        largest = sorted(self.files.items(), key=lambda item: -len(item[1].content))[:_NAMED_FILES]
        named = ", ".join(f"{path} ({len(file.content) / 10**6:.1f} MB)" for path, file in largest)
        return ArchiveTooLargeError(f"{message} Its largest files: {named}.")


_UNPACKS_TOO_LARGE = f"Unpacked, the tree is larger than the limit of {MAX_UNPACKED_BYTES // 10**6} MB."


def leads_outside(link: str, files: Mapping[str, File]) -> bool:
    """Follows the tree's other links too, since `a -> .` makes `a/..` leave it."""
    reached: list[str] = []
    ahead, hops = link.split("/")[::-1], 0
    while ahead:
        part = ahead.pop()
        if part == "..":
            if not reached:
                return True
            reached.pop()
        elif part not in ("", "."):
            file = files.get("/".join([*reached, part]))
            if file is None or file.kind != "link":
                reached.append(part)
            elif file.content.startswith(b"/"):
                return True
            elif (hops := hops + 1) > _MOST_LINK_HOPS:
                return False
            else:
                ahead += _target(file).split("/")[::-1]
    return False


def _target(link: File) -> str:
    target = link.content.decode(errors="surrogateescape")
    if not target or "\0" in target or len(link.content) > _LONGEST_PATH_BYTES:
        raise ArchiveError(f"{target[:200]!r} cannot be the target of a link.")
    return target


def _checked_path(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise ArchiveError(f"{name!r} would be unpacked outside its folder.")
    encoded = str(path).encode(errors="surrogateescape")
    too_long = len(encoded) > _LONGEST_PATH_BYTES or max(map(len, encoded.split(b"/"))) > _LONGEST_NAME_BYTES
    if not path.parts or "\0" in name or too_long:
        raise ArchiveError(f"{name[:200]!r} cannot be the name of a file.")
    return str(path)


def _decompressed(archive: bytes) -> bytes:
    most = MAX_UNPACKED_BYTES + MAX_FILES * _TAR_OVERHEAD_BYTES
    with gzip.GzipFile(fileobj=io.BytesIO(archive)) as stream:
        content = stream.read(most + 1)
    if len(content) > most:
        raise ArchiveTooLargeError(_UNPACKS_TOO_LARGE)
    return content


def _members(tar: tarfile.TarFile) -> Iterator[tuple[str, File]]:
    for member in tar:
        if member.issym():
            yield member.name, File(member.linkname.encode(errors="surrogateescape"), "link")
        elif member.isfile():
            # A sparse file can claim any size.
            if member.size > MAX_UNPACKED_BYTES:
                raise ArchiveTooLargeError(_UNPACKS_TOO_LARGE)
            stream = tar.extractfile(member)
            assert stream is not None
            yield member.name, File(stream.read(), "executable" if member.mode & 0o100 else "file")
        elif not member.isdir():
            raise ArchiveError(f"{member.name!r} is not a file, a folder or a symbolic link.")
        elif PurePosixPath(member.name).parts:
            _checked_path(member.name)
