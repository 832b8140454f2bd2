"""A client on Windows, with a stand-in for `wsl.exe`."""

import os
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT
from stockade import Client, Disconnected, StockadeError, _wsl

FOLDER = "My $(App) 'é'"
# Imports the package as Windows would, where these modules and names are missing.
IMPORT = """
import asyncio, os, subprocess, sys, tarfile, tempfile, importlib.metadata
sys.platform, subprocess.CREATE_NO_WINDOW = "win32", 0
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios"]))
del os.geteuid, os.getegid, os.O_DIRECTORY, os.O_NOFOLLOW
import stockade, stockade._fixtures, stockade._users, stockade._workspaces
stockade._users.require_unix()"""


@pytest.fixture
def drive(home, monkeypatch):
    for folder in ("bin", "Windows/System32", f"drives/c/{FOLDER}", "drives/d"):
        (home / folder).mkdir(parents=True, exist_ok=True)
    shutil.copy(ROOT / "sdk/tools/wsl.exe", home / "Windows/System32")
    if not (home / "bin/stockade").exists():
        (home / "bin/stockade").symlink_to(os.environ["STOCKADE_BINARY"])
    (home / "drives/d/$notes").write_text("far")
    monkeypatch.delenv("STOCKADE_BINARY")
    monkeypatch.setenv("SYSTEMROOT", str(home / "Windows"))
    monkeypatch.setattr(_wsl, "IS_WINDOWS", True)
    return home / "drives/c"


def test_default_is_wsl_with_paths_translated_both_ways(home, drive):
    with Client() as client, client.open(rf"C:\{FOLDER}", approval="allow") as session:
        assert (home / "wsl-arguments").read_text() == "stockade\nserve\n"
        assert session.workspace == rf"C:\{FOLDER}"
        session.write(rf"C:\{FOLDER}\src\a", "one")
        assert (drive / FOLDER / "src/a").read_text() == "one"
        assert session.exec("cat a", cwd=rf"{session.workspace}\src")["stdout"]["text"] == "one"
        with pytest.raises(StockadeError) as refusal:
            session.read_text(r"D:\$notes")
        assert refusal.value.denial["grant"] == ["--allow-read", r"D:\$notes"]


def test_no_shell_reads_the_options(drive):
    with Client(options=["--allow-read", r"D:\$notes"]) as client:
        assert client.open(rf"C:\{FOLDER}").read_text(r"d:\$notes") == "far"


def test_download_has_no_name_that_windows_would_take_for_a_path(home, drive):
    with Client() as client, client.open(rf"C:\{FOLDER}", approval="allow") as session:
        session.exec(r"mkdir out; echo x > 'out/..\C:a'; ln -s . out/link")
        assert session.download("out", home / "copy") == ["link"]
    assert os.listdir(home / "copy") == ["..\uf05cC\uf03aa"]


def test_error_of_wsl_itself_is_readable(home, drive, request):
    (home / "no-distribution").touch()
    request.addfinalizer((home / "no-distribution").unlink)
    with pytest.raises(Disconnected, match="There is no distribution"), Client() as client:
        client.hello()


def test_package_imports_without_unix():
    done = subprocess.run([sys.executable, "-c", IMPORT], capture_output=True, text=True)
    assert done.stderr.endswith("run it inside WSL2\n")
