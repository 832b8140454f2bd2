import io
import os
import tarfile

import pytest
from stockade import StockadeError, _archives

PATCH = "--- a/src/a\n+++ b/src/a\n@@ -1,2 +1,2 @@\n-one\n+uno\n two\n"


def test_files_are_found_read_by_lines_patched_moved_and_removed(session, workspace):
    session.write("src/a", "one\ntwo\n", mode=0o755)
    assert session.stat("src/a")["mode"] == 0o755
    assert session.read_lines("src/a", offset=1)["lines"] == ["two"]
    assert [it["line"] for it in session.search("^T|hidden", ignore_case=True)["matches"]] == [2]
    assert session.glob("a", "src")["paths"] == ["src/a"]
    assert [it["path"] for it in session.patch(PATCH)["files"]] == ["src/a"]
    session.mkdir("lib/empty")
    session.move("src/a", "lib/b")
    assert (workspace / "lib/b").read_text() == "uno\ntwo\n"
    session.remove("lib", recursive=True)
    assert not (workspace / "lib").exists()


async def test_a_file_goes_in_and_out_in_pieces(async_session, workspace, monkeypatch):
    monkeypatch.setattr("stockade._files.TRANSFER_BYTES", 1000)
    for content in (b"", os.urandom(2500)):
        await async_session.upload("new/copy", io.BytesIO(content))
        assert (workspace / "new/copy").read_bytes() == content
        await async_session.download("new/copy", sink := io.BytesIO())
        assert sink.getvalue() == content


def test_a_folder_goes_in_as_one_step_and_out_without_secrets_or_outward_links(
    session, workspace, tmp_path
):
    source, long = tmp_path / "source", "é" * 90
    (source / "empty").mkdir(parents=True)
    (source / long).write_text("#!/bin/sh\necho ran\n")
    (source / long).chmod(0o755)
    (source / "link").symlink_to(long)
    os.link(source / long, source / "twin")
    session.upload("in", source)
    assert (
        session.exec("in/link; in/twin; ls -d in/empty; ln -s /etc in/out")["stdout"]["text"]
        == "ran\nran\nin/empty\n"
    )

    copy = tmp_path / "copy"
    assert sorted(session.download(".", copy, exclude=[".git"])) == [".env", "in/out"]
    assert sorted(os.listdir(copy / "in")) == ["empty", "link", "twin", long] and os.listdir(
        copy
    ) == ["in"]
    assert os.access(copy / "in/link", os.X_OK)
    with pytest.raises(StockadeError, match="not an empty folder"):
        session.download(".", copy)
    session.undo(previous=True)
    session.undo(previous=True)
    assert not (workspace / "in").exists()


def test_an_archive_cannot_write_or_lead_out_of_its_folder(tmp_path):
    def unpack(folder, *entries):
        with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
            for name, target in entries:
                entry = tarfile.TarInfo(name)
                entry.type, entry.linkname = tarfile.SYMTYPE if target else tarfile.REGTYPE, target
                archive.addfile(entry)
        return _archives.unpack(file, tmp_path / folder)

    assert unpack("a", ("up", "here/.."), ("here", ".")) == ["up"]
    with pytest.raises(StockadeError, match="outside"):
        unpack("b", ("../planted", ""))
    with pytest.raises(FileExistsError):
        unpack("c", ("up", ".."), ("up/planted", ""))
    assert not (tmp_path / "planted").exists()


def test_a_write_that_is_too_large_names_the_limit(session):
    with pytest.raises(StockadeError, match="at most 50 MiB"):
        session.write("a", bytes(55 << 20))
