"""Serves $OUTSIDE/www over HTTP and HTTPS, and logs each request's path and credentials."""

import functools
import http.server
import os
import ssl
import threading
from pathlib import Path

os.chdir(os.environ["OUTSIDE"])


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        login = self.headers.get("Authorization", "")
        with open("requests", "a") as log:
            print(self.path, login, file=log)
        if self.path.startswith("/private") and not login:
            self.answer(401, "", {"WWW-Authenticate": "Basic realm=test"})
        elif self.path.startswith("/echo"):
            self.answer(200, login + "\n", {})
        else:
            super().do_GET()

    def answer(self, status, text, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(text)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    def handle_error(self, *_):
        pass


plain, secure = (
    Server(("127.0.0.1", 0), functools.partial(Handler, directory="www")) for _ in range(2)
)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("cert.pem", "key.pem")
secure.socket = tls.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
Path("ports").write_text(f"{plain.server_port} {secure.server_port}")
Path(os.environ["WS"], "ready").touch()
threading.Thread(target=plain.serve_forever).start()
secure.serve_forever()
