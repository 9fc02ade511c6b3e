"""The server edits and compares stored trees without unpacking them."""

from syncpoint.jobs import code_changes
from syncpoint.sources.archive import File, Tree
from syncpoint.store import sources


def test_an_edit_keeps_the_other_files_and_a_diff_says_what_it_leaves_out(database):
    def stored(files):
        return sources.add(database, Tree(files.items()).to_archive()).id

    files = {"a.py": File(b"x = 1\n", "executable"), "b.py": File(b"a.py", "link"), "data": File(b"\0")}
    old = stored(files)
    new = sources.add_edited(database, old, "a.py", b"x = 2\n").id
    assert sources.tree(database, new).files == files | {"a.py": File(b"x = 2\n", "executable")}
    assert code_changes.of_trees(database, old, new).endswith("\n-x = 1\n+x = 2")
    added = {"big.py": File(bytes(400_000))} | {f"c{number}.py": File(b"1") for number in range(70)}
    diff = code_changes.of_trees(database, old, stored(files | added))
    assert "+(400,000 bytes, too large to show)" in diff and diff.endswith("… and more")
