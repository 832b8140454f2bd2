"""`.ci/checks/frameworks` runs these tests in a new network namespace, at each isolation level."""

import fcntl
import os
import socket
import struct
import subprocess
from types import SimpleNamespace

import pytest

SIOCGIFFLAGS, SIOCSIFFLAGS, IFF_UP = 0x8913, 0x8914, 1
INTERFACE = struct.Struct("16sH22x")

with socket.socket() as any_socket:
    _, flags = INTERFACE.unpack(fcntl.ioctl(any_socket, SIOCGIFFLAGS, INTERFACE.pack(b"lo", 0)))
    if not flags & IFF_UP:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, INTERFACE.pack(b"lo", IFF_UP))


@pytest.fixture
def is_basic():
    return os.environ.get("STOCKADE_ISOLATION") == "basic"


@pytest.fixture
def repository(workspace):
    """With a commit, since frameworks copy no empty folder, and a protected file."""
    subprocess.run(["git", "-C", workspace, "commit", "-qm", "first", "--allow-empty"], check=True)
    (workspace / ".envrc").write_text("protected\n")
    return workspace


@pytest.fixture
def server():
    """A script that leaves a server running in the background, and one that gets a file from it."""
    fetch = "curl -fsS http://localhost:8123/"
    wait = f"until {fetch} -o /dev/null 2>/dev/null; do sleep 0.05; done"
    return SimpleNamespace(
        port=8123, start=f"python3 -m http.server -b 127.0.0.1 8123 & {wait}", fetch=fetch
    )
