"""The proxy's speed against nginx on loopback, beside Anthropic's sandbox-runtime."""

import contextlib
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator

from harness import Argv, Harness, row
from peers import sandbox_runtime

GIB = 1 << 30
NGINX = """
daemon off; master_process off; pid nginx.pid; worker_rlimit_nofile 4096;
events { worker_connections 2048; }
http { access_log off; sendfile on; %s server { listen 127.0.0.1:%d backlog=2048%s; root .; } }
"""
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
WAYS = {"plain HTTP": [], "CONNECT": ["--proxytunnel"], "transparent": ["--noproxy", "*"]}
# Opens 1,000 connections, then uses each while all are open.
MANY_CONNECTIONS = """
import resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
many = [socket.create_connection(("api.test", int(sys.argv[1]))) for _ in range(1000)]
for one in many:
    one.sendall(b"GET /small HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n")
assert all(one.recv(1000).startswith(b"HTTP/1.1 200") for one in many)
"""


@contextlib.contextmanager
def server(harness: Harness, folder: str, settings: str = "") -> Iterator[int]:
    """Serves /small and /large, and gives the port. `settings` go on from nginx's `listen`."""
    root = harness.root / folder
    root.mkdir()
    (root / "small").write_text("hello\n")
    with (root / "large").open("wb") as large:
        large.truncate(GIB)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port: int = free.getsockname()[1]
    folders = " ".join(f"{name}_temp_path .;" for name in TEMPORARY)
    (root / "nginx.conf").write_text(NGINX % (folders, port, settings))
    argv = ["/usr/sbin/nginx", "-p", str(root), "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(argv) as nginx:
        try:
            while not (root / "nginx.pid").exists() and nginx.poll() is None:
                time.sleep(0.01)
            yield port
        finally:
            nginx.terminate()


def curl(url: str, *options: str) -> Argv:
    """Prints how long each transfer took, so that start-up isn't counted."""
    return ["curl", "-fsS", "-o", "/dev/null", "-w", "%{time_total} ", *options, url]


def medians(harness: Harness, commands: dict[str, Argv], rounds: int) -> dict[str, float]:
    """Of the seconds that each command prints. They take turns."""
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, argv in commands.items():
            times[name].extend(map(float, harness.call(argv, harness.project(100)).stdout.split()))
    return {name: statistics.median(kept) for name, kept in times.items()}


def transfers(harness: Harness, port: int, flags: Argv) -> None:
    def each_way(path: str, *options: str) -> dict[str, Argv]:
        url = f"http://api.test:{port}/{path}"
        ways = {
            way: harness.stockade(*curl(url, *own, *options), flags=flags)
            for way, own in WAYS.items()
        }
        return {**ways, "direct": curl(f"http://127.0.0.1:{port}/{path}", *options)}

    large = each_way("large")
    for way in ("plain HTTP", "CONNECT"):
        download = curl(f"http://127.0.0.1:{port}/large", "--noproxy", "none", *WAYS[way])
        large[f"peer {way}"] = [*sandbox_runtime(harness), *download]
    took = medians(harness, large, rounds=7)
    best = min(took["peer plain HTTP"], took["peer CONNECT"])
    for way in WAYS:
        for other, seconds, target in (("direct", took["direct"], 2), ("sandbox-runtime", best, 1)):
            detail = f"{took[way]:.2f} s, {seconds:.2f} s"
            row(f"1 GiB, {way} / {other}", took[way] / seconds, target, "x", detail)

    took = medians(harness, each_way("small?[1-200]", "-H", "Connection: close"), rounds=5)
    for way in WAYS:
        row(f"added to a connection, {way}", 1000 * (took[way] - took["direct"]), 0.5, " ms")


def network(harness: Harness) -> None:
    project = harness.project(100)
    with server(harness, "www") as port:
        flags = ["--add-host", "api.test=127.0.0.1", "--allow-host", f"api.test:{port}"]
        transfers(harness, port, flags)
        many = harness.stockade("python3", "-c", MANY_CONNECTIONS, str(port), flags=flags)
        measured = harness.call(["/usr/bin/time", "-f%M", *many], project)
        row("memory with 1,000 connections", int(measured.stderr) / 1024, 64, " MiB")

    harness.env["BENCH_TOKEN"] = "not-a-real-token"
    grants = {
        "a host": "--allow-host=api.test",
        "a preset": "--allow-host=@pypi",
        "any host": "--allow-host=*",
        "a request rule": "--allow-request=GET api.test/**",
        "a secret": "--secret=BENCH_TOKEN=api.test",
    }
    granted = [harness.stockade("/bin/true", flags=[flag]) for flag in grants.values()]
    closed, *opened = harness.compare(
        [harness.stockade("/bin/true"), *granted], project, 30, rounds=10
    )
    for name, start in zip(grants, opened, strict=True):
        row(f"added to a start by {name}", start - closed, 1.5, " ms", f"from {closed:.2f} ms")
