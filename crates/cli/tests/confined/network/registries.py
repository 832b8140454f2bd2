"""Stands in for PyPI, npm, crates.io and GitHub, on port 443 of a new network namespace.

What is published goes to www/HOST/PATH, from where it is served. The method, host and path of
each request go to the file `requests`.
"""

import base64
import email
import fcntl
import hashlib
import http.server
import json
import os
import socket
import ssl
import struct
import subprocess
import urllib.parse
from pathlib import Path
from typing import Any

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
ADVISORY = {"id": 1, "title": "a known flaw", "severity": "high", "vulnerable_versions": "*"}
LFS_UPLOADS, LFS_DOWNLOADS = "github-cloud.s3.amazonaws.com", "github-cloud.githubusercontent.com"


def store(address: str, content: bytes | dict[str, Any]) -> None:
    file = Path("www", address)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self) -> None:
        path, _, query = self.path.partition("?")
        host, body = self.headers["Host"], self.read_body()
        with open("requests", "a") as log:
            print(self.command, host + path, file=log)
        address = host + urllib.parse.unquote(path)
        if path.endswith("/info/lfs/objects/batch"):
            self.lfs_batch(json.loads(body))
        elif host == "github.com":
            self.git(path, query, body)
        elif self.command == "GET":
            self.download(address)
        elif path.endswith("/-/npm/v1/security/advisories/bulk"):
            self.answer({"@acme/demo": [ADVISORY]})
        elif host == LFS_UPLOADS:
            store(LFS_DOWNLOADS + path, body)
            self.answer({})
        elif host == "lfs.github.com":
            self.answer({})
        elif host == "crates.io":
            self.publish_crate(body)
        elif path == "/legacy/":
            self.publish_wheel(host, body)
        else:
            self.publish_npm_package(address, json.loads(body))

    do_GET = do_POST = do_PUT = serve

    def read_body(self) -> bytes:
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def answer(
        self, content: bytes | dict[str, Any], kind: str = "application/json", status: int = 200
    ) -> None:
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def download(self, address: str) -> None:
        file = Path("www", address)
        if (file / "index.html").is_file():
            self.answer((file / "index.html").read_bytes(), "text/html")
        elif file.is_file():
            self.answer(file.read_bytes())
        else:
            self.answer(b"", status=404)

    def publish_wheel(self, host: str, body: bytes) -> None:
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        wheel = next(it for it in email.message_from_bytes(head + body).walk() if it.get_filename())
        file = f"files.pythonhosted.org/packages/{wheel.get_filename()}"
        store(file, wheel.get_payload(decode=True))
        for index in host, "pypi.org":
            store(f"{index}/simple/demo/index.html", f'<a href="https://{file}">1</a>'.encode())
        self.answer({})

    def publish_npm_package(self, address: str, package: dict[str, Any]) -> None:
        (tarball,) = package.pop("_attachments").values()
        (version,) = package["versions"].values()
        version["dist"]["tarball"] = f"https://{address}.tgz"
        store(f"{address}.tgz", base64.b64decode(tarball["data"]))
        store(address, package)
        self.answer({})

    def publish_crate(self, body: bytes) -> None:
        """The body is the metadata and then the archive, each after its length."""
        crate = body[4 + int.from_bytes(body[:4], "little") + 4 :]
        entry = {"name": "demo", "vers": "1.0.0", "deps": [], "features": {}}
        store("static.crates.io/crates/demo/1.0.0/download", crate)
        store("index.crates.io/de/mo/demo", {**entry, "cksum": hashlib.sha256(crate).hexdigest()})
        self.answer({})

    def git(self, path: str, query: str, body: bytes) -> None:
        variables = {
            "GIT_PROJECT_ROOT": os.path.abspath("www/github.com"),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
            "REMOTE_USER": "me",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
        }
        backend = subprocess.run(
            ["git", "http-backend"], input=body, env=os.environ | variables, capture_output=True
        )
        head, _, content = backend.stdout.partition(b"\r\n\r\n")
        headers = email.message_from_bytes(head)
        status = int(headers.get("Status", "200").split()[0])
        self.answer(content, headers.get_content_type(), status)

    def lfs_batch(self, batch: dict[str, Any]) -> None:
        for item in batch["objects"]:
            path = f"/alambic/media/{item['oid']}"
            links = {"download": LFS_DOWNLOADS + path}
            if batch["operation"] == "upload":
                links = {"upload": LFS_UPLOADS + path, "verify": "lfs.github.com/acme/demo/verify"}
            item["actions"] = {name: {"href": f"https://{link}"} for name, link in links.items()}
            item["authenticated"] = True
        self.answer({"objects": batch["objects"]}, "application/vnd.git-lfs+json")

    def log_message(self, *_: object) -> None:
        pass


class Server(http.server.ThreadingHTTPServer):
    def handle_error(self, *_: object) -> None:
        """Clients hang up without ending TLS."""


fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
store(
    "index.crates.io/config.json",
    {"dl": "https://static.crates.io/crates", "api": "https://crates.io"},
)
server = Server(("127.0.0.1", 443), Handler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("cert.pem", "key.pem")
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
Path(os.environ["WS"], "ready").touch()
server.serve_forever()
