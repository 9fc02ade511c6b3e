"""A tree of files, its hash, and its form as a tar archive. Every tree is checked as it is made."""

import hashlib
import io
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Literal, NamedTuple, Self

from syncpoint.contract.fields import canonical_json
from syncpoint.contract.suite import Source
from syncpoint.sources import tar_stream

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
_MOST_PATH_CHARACTERS = 20_000_000
_PIECE_BYTES = 2**18
_NAMED_FILES = 3
_UNPACKS_TOO_LARGE = f"Unpacked, the tree is larger than the limit of {MAX_UNPACKED_BYTES // 10**6} MB."


class ArchiveError(ValueError):
    pass


class ArchiveTooLargeError(ArchiveError):
    pass


Kind = Literal["file", "executable", "link"]


class File(NamedTuple):
    # A link's content is its target.
    content: bytes
    kind: Kind = "file"


class Member(NamedTuple):
    """A file on its way into or out of an archive. Read its content before taking the next one."""

    path: str
    kind: Kind
    size: int
    content: IO[bytes]

    @classmethod
    def of(cls, path: str, file: File) -> Self:
        return cls(path, file.kind, len(file.content), io.BytesIO(file.content))

    def read(self) -> File:
        return File(self.content.read(), self.kind)


class Entry(NamedTuple):
    kind: Kind
    size: int
    sha256: str


class Listing:
    """Checks and hashes a tree without keeping its files' contents. Raises ArchiveError."""

    def __init__(self, members: Iterable[Member]) -> None:
        self.entries: dict[str, Entry] = {}
        self._links: dict[str, File] = {}
        self._size = self._path_characters = 0
        for member in members:
            self._add(member)
        for path in self.entries:
            folder = path
            while folder := folder.rpartition("/")[0]:
                if folder in self.entries:
                    raise ArchiveError(
                        f"{path!r} would be unpacked through {folder!r}, which is not a folder."
                    )
        for path, link in self._links.items():
            if leads_outside(path, self._links):
                raise ArchiveError(f"{path!r} is a link to {_target(link)!r}, which is outside the tree.")

    @classmethod
    def from_archive(cls, archive: bytes) -> Self:
        with opened(archive) as members:
            return cls(members)

    @cached_property
    def source(self) -> Source:
        """The id depends on the files alone: not on their order, their times or the compression."""
        digest = hashlib.sha256(b"[")
        for number, (path, entry) in enumerate(sorted(self.entries.items())):
            digest.update(
                f"{',' if number else ''}{canonical_json([path, entry.kind, entry.sha256])}".encode()
            )
        digest.update(b"]")
        return Source(id=digest.hexdigest(), files=len(self.entries), unpacked_bytes=self._size)

    def _add(self, member: Member) -> None:
        if (path := member.path) in self.entries:
            raise ArchiveError(f"{path!r} is in the archive twice.")
        digest = hashlib.sha256()
        if member.kind == "link":
            link = self._links[path] = member.read()
            self._path_characters += len(_target(link))
            digest.update(link.content)
        while piece := member.content.read(_PIECE_BYTES):
            digest.update(piece)
        self.entries[path] = Entry(member.kind, member.size, digest.hexdigest())
        self._size += member.size
        self._path_characters += len(path)
        if len(self.entries) > MAX_FILES:
            raise ArchiveTooLargeError(f"The tree has more than the limit of {MAX_FILES:,} files.")
        if self._path_characters > _MOST_PATH_CHARACTERS:
            raise ArchiveTooLargeError(
                f"The tree's paths add up to more than the limit of {_MOST_PATH_CHARACTERS:,} characters."
            )
        if self._size > MAX_UNPACKED_BYTES:
            raise self.too_large(_UNPACKS_TOO_LARGE)

    def too_large(self, message: str) -> ArchiveTooLargeError:
        largest = sorted(self.entries.items(), key=lambda item: -item[1].size)[:_NAMED_FILES]
        named = ", ".join(f"{path} ({entry.size / 10**6:.1f} MB)" for path, entry in largest)
        return ArchiveTooLargeError(f"{message} Its largest files: {named}.")


class Tree:
    """Holds all of its files in memory, so a server uses a `Listing` instead."""

    def __init__(self, files: Iterable[tuple[str, File]]) -> None:
        """Takes paths relative to the root, with forward slashes. Raises ArchiveError."""
        self.files: dict[str, File] = {}

        def kept() -> Iterator[Member]:
            for name, file in files:
                self.files[path := _checked_path(name)] = file
                yield Member.of(path, file)

        self._listing = Listing(kept())

    @classmethod
    def from_archive(cls, archive: bytes) -> Self:
        with opened(archive) as members:
            return cls((member.path, member.read()) for member in members)

    def describe(self) -> Source:
        return self._listing.source

    def to_archive(self) -> bytes:
        return packed((Member.of(*item) for item in sorted(self.files.items())), self._listing.too_large)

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


@contextmanager
def opened(archive: bytes) -> Iterator[Iterator[Member]]:
    """Reads a tar archive, plain or gzipped. Raises ArchiveError."""
    try:
        yield _members(archive)
    except ArchiveError:
        raise
    except tar_stream.TooLongError:
        raise ArchiveTooLargeError(_UNPACKS_TOO_LARGE) from None
    except (tarfile.TarError, EOFError, OSError, zlib.error, RecursionError, ValueError) as error:
        raise ArchiveError(
            f"This is not a whole tar archive ({error}). `git archive --format=tar.gz HEAD` makes one."
        ) from None


def packed(members: Iterable[Member], too_large: Callable[[str], Exception] = ArchiveTooLargeError) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=6) as tar:
        for member in members:
            header = tarfile.TarInfo(member.path)
            if member.kind == "link":
                header.type, header.linkname = tarfile.SYMTYPE, _target(member.read())
            else:
                header.size, header.mode = member.size, 0o755 if member.kind == "executable" else 0o644
            tar.addfile(header, member.content)
    if archive.tell() > MAX_ARCHIVE_BYTES:
        raise too_large(f"The archive is larger than the limit of {MAX_ARCHIVE_BYTES // 10**6} MB.")
    return archive.getvalue()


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


def _members(archive: bytes) -> Iterator[Member]:
    for header, content in tar_stream.members(archive, MAX_UNPACKED_BYTES + MAX_FILES * _TAR_OVERHEAD_BYTES):
        if header.issym():
            target = header.linkname.encode(errors="surrogateescape")
            yield Member.of(_checked_path(header.name), File(target, "link"))
        elif content:
            # A sparse file can claim any size.
            if header.size > MAX_UNPACKED_BYTES:
                raise ArchiveTooLargeError(_UNPACKS_TOO_LARGE)
            kind: Kind = "executable" if header.mode & 0o100 else "file"
            yield Member(_checked_path(header.name), kind, header.size, content)
        elif not header.isdir():
            raise ArchiveError(f"{header.name!r} is not a file, a folder or a symbolic link.")
        elif PurePosixPath(header.name).parts:
            _checked_path(header.name)
