"""Runs a command beside stand-ins for Go's and Maven's registries, which serve Debian's libraries.

Start it in new user, network and mount namespaces, with their capabilities.
"""

import fcntl
import http.server
import io
import os
import socket
import ssl
import struct
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

HOSTS = ("proxy.golang.org", "repo.maven.apache.org")
GO, MAVEN = Path("/usr/share/gocode/src"), Path("/usr/share/maven-repo")
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
SET_UP = f"""mkdir -p mirror; cd mirror; rm -f store
openssl req -x509 -newkey rsa:2048 -nodes -keyout ~/key.pem -out cert.pem -subj /CN=mirror \
    -addext subjectAltName=DNS:{",DNS:".join(HOSTS)}
keytool -importcert -noprompt -file cert.pem -keystore store -storepass changeit
echo 127.0.0.1 localhost {socket.gethostname()} {" ".join(HOSTS)} > hosts
mount --bind hosts /etc/hosts"""


def go_file(path: str) -> bytes:
    """Any version of a module is the one that Debian has."""
    module, _, name = path.partition("/@v/")
    version, _, kind = name.rpartition(".")
    manifest = (GO / module / "go.mod").read_bytes()
    if kind != "zip":
        return {"mod": manifest, "info": f'{{"Version": "{version}"}}'.encode()}.get(kind, b"")
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for file in filter(Path.is_file, (GO / module).rglob("*")):
            archive.write(file, f"{module}@{version}/{file.relative_to(GO / module)}")
    return packed.getvalue()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        in_maven = self.path.removeprefix("/maven2/")
        try:
            is_go = in_maven == self.path
            content = go_file(self.path[1:]) if is_go else (MAVEN / in_maven).read_bytes()
        except OSError:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    subprocess.run(["bash", "-ec", SET_UP], check=True, capture_output=True)
    folder = Path("mirror").absolute()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "cert.pem", Path.home() / "key.pem")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 443), Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ["SSL_CERT_FILE"] = f"{folder}/cert.pem"
    os.environ["JAVA_TOOL_OPTIONS"] = (
        f"-Djavax.net.ssl.trustStore={folder}/store -Djavax.net.ssl.trustStorePassword=changeit"
    )
    sys.exit(subprocess.call(["setpriv", "--inh-caps=-all", "--ambient-caps=-all", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
