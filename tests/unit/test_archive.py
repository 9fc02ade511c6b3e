import gzip
import io
import os
import tarfile
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from syncpoint.sources import archive
from syncpoint.sources.archive import ArchiveError, ArchiveTooLargeError, File, Listing, Tree


def tar(*members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as made:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            made.addfile(member)
    return packed.getvalue()


def file(name):
    return name, tarfile.REGTYPE, ""


def link(name, target):
    return name, tarfile.SYMTYPE, target


@pytest.mark.parametrize(
    ("members", "reason"),
    [
        ([file("../up")], "outside its folder"),
        ([file("/rooted")], "outside its folder"),
        ([("a/../../up", tarfile.DIRTYPE, "")], "outside its folder"),
        ([link("a", "/elsewhere")], "outside the tree"),
        ([link("a", "."), link("b", "a/..")], "outside the tree"),
        ([link("a", "b"), file("a/c")], "not a folder"),
        ([file("a"), file("./a")], "twice"),
        ([("a", tarfile.LNKTYPE, "../up")], "not a file, a folder"),
        ([("a", tarfile.FIFOTYPE, "")], "not a file, a folder"),
        ([file("a" * 300)], "cannot be the name"),
    ],
)
def test_what_cannot_be_unpacked_safely_is_refused_with_the_reason(members, reason):
    with pytest.raises(ArchiveError, match=reason):
        Tree.from_archive(tar(*members))


@pytest.mark.parametrize(
    "content", [b"", b"PK\x03\x04", gzip.compress(tar(file("a")))[:-20]], ids=["empty", "zip", "cut short"]
)
def test_what_is_no_whole_archive_is_refused(content):
    with pytest.raises(ArchiveError, match="not a whole tar archive"):
        Tree.from_archive(content)


def test_a_tree_over_a_limit_names_the_limit_and_its_largest_files(monkeypatch):
    monkeypatch.setattr(archive, "MAX_ARCHIVE_BYTES", 10**6)
    with pytest.raises(ArchiveTooLargeError, match=r"limit of 1 MB.*weights\.bin \(2\.0 MB\)"):
        Tree([("a.py", File(b"")), ("weights.bin", File(os.urandom(2 * 10**6)))]).to_archive()


def test_a_listing_takes_less_memory_than_the_files_and_has_the_first_releases_id():
    files = {"é/big": File(bytes(20_000_000)), "run": File(b"1", "executable"), "to": File(b"run", "link")}
    packed = Tree(files.items()).to_archive()
    tracemalloc.start()
    try:
        source, (_, peak) = Listing.from_archive(packed).source, tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2_000_000 and source.unpacked_bytes == 20_000_004
    assert source.id == "1f6464e4aa89e3c55f77b90128ee9bb65ba552131c508cbbc415b0138ed42dcb"


def test_what_unpacks_to_too_much_is_refused_unread(monkeypatch):
    with pytest.raises(ArchiveError, match="a header is longer than the limit"):
        Listing.from_archive(gzip.compress(tar(file("a/" * 60_000))))
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 10**5)
    monkeypatch.setattr(archive, "MAX_FILES", 1)
    for content in (tar(*[("a", tarfile.DIRTYPE, "")] * 300), tar(file("a")) + bytes(10**6)):
        with pytest.raises(ArchiveTooLargeError, match="Unpacked"):
            Listing.from_archive(gzip.compress(content))


parts = st.lists(st.sampled_from(["a", "b", "c", "..", "."]), min_size=1, max_size=3).map("/".join)
entries = st.one_of(
    st.builds(File, st.binary(max_size=5), st.sampled_from(["file", "executable"])),
    st.builds(File, parts.map(str.encode), st.just("link")),
)


@given(st.dictionaries(st.sampled_from(["a", "b", "c", "a/b", "b/c", "c/é ü"]), entries, max_size=4))
def test_any_accepted_tree_survives_the_trip_and_stays_in_its_folder(tmp_path_factory, files):
    try:
        tree = Tree(files.items())
    except ArchiveError:
        return
    again = Tree.from_archive(tree.to_archive())
    assert (again.files, again.describe()) == (files, Tree(reversed(files.items())).describe())
    again.unpack(folder := tmp_path_factory.mktemp("unpacked") / "tree")
    for path in (folder / name for name in files):
        assert not path.exists() or path.resolve().is_relative_to(folder)
