"""Each test has a workspace and a state folder of its own, and nothing reports to a vendor."""

import os
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from stockade import AsyncClient, Client

ROOT = Path(__file__).resolve().parents[3]
DEVELOPER_ENV = dict(os.environ)
os.environ.setdefault("STOCKADE_BINARY", str(ROOT / "target/debug/stockade"))
os.environ.update(
    LANGCHAIN_TRACING_V2="false",
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
    INSPECT_DISPLAY="none",
    # Without the version managers of whoever runs the tests, whose home folder is replaced.
    PATH="/usr/bin:/bin:/usr/sbin:/sbin",
)


@pytest.fixture(scope="class", autouse=True)
def home():
    """Not under /tmp, which a session replaces."""
    with (
        tempfile.TemporaryDirectory(prefix="stockade-sdk-", dir="/var/tmp") as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("HOME", folder)
        for name in [it for it in os.environ if it.startswith(("XDG_", "STOCKADE_STATE"))]:
            patch.delenv(name)
        Path(folder, ".gitconfig").write_text("[user]\nname = T\nemail = t@example.invalid\n")
        yield Path(folder)


@pytest.fixture
def workspace(home):
    folder = Path(tempfile.mkdtemp(dir=home))
    subprocess.run(["git", "init", "-q", folder], check=True)
    (folder / ".env").write_text("KEY=hidden\n")
    return folder


@pytest.fixture
def api():
    """A server's grant, the policy that gives it an address, and a script that gets `hello`."""

    class Hello(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello")

    with HTTPServer(("127.0.0.1", 0), Hello) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        host = f"api.test:{server.server_port}"
        yield SimpleNamespace(
            grant=["--allow-host", host],
            policy={"network": {"addresses": {"api.test": "127.0.0.1"}}},
            fetch=f"curl -fsS http://{host}/",
        )
        server.shutdown()


@pytest.fixture
def client():
    with Client() as client:
        yield client


@pytest.fixture
def session(client, workspace):
    with client.open(workspace, approval="allow") as session:
        yield session


@pytest.fixture
async def async_client():
    async with AsyncClient() as client:
        yield client


@pytest.fixture
async def async_session(async_client, workspace):
    async with await async_client.open(workspace, approval="allow") as session:
        yield session
