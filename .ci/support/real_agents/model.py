"""A stand-in for three model APIs: it asks for some shell commands, and keeps their results.

It is an HTTP proxy that ends TLS itself, so the agents use their real host names and ports.
"""

import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
# It answers any GET to this host with the greeting.
SITE, GREETING = "docs.test", "hello from the site"
HOSTS = [
    "api.anthropic.com",
    "api.openai.com",
    "generativelanguage.googleapis.com",
    "api.githubcopilot.com",
    SITE,
]
FAREWELL = "all done"


def certify(folder: Path) -> ssl.SSLContext:
    """Leaves the CA's certificate in `folder/ca.crt`."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = ",".join(f"DNS:{host}" for host in HOSTS)
    for options in [
        "-subj /CN=ca -keyout ca.key -out ca.crt",
        "-subj /CN=model -keyout model.key -out model.crt -CA ca.crt -CAkey ca.key"
        f" -addext basicConstraints=CA:FALSE -addext subjectAltName={names}",
    ]:
        subprocess.run(f"{new} {options}".split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "model.crt", folder / "model.key")
    return context


class Model(ThreadingHTTPServer):
    def __init__(self, folder: Path, commands: list[str]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.tls = certify(folder)
        self.commands = commands
        self.results: list[str] = []
        self.headers = ""
        # The last request that offered tools, as text.
        self.request = ""
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Agents hang up when they please."""

    def next_command(self, results: list[Any]) -> str | None:
        self.results = [json.dumps(result) for result in results]
        return self.commands[len(results)] if len(results) < len(self.commands) else None

    def farewell(self) -> str:
        """It ends a turn, and differs from the last turn's."""
        return f"{FAREWELL} after {len(self.commands)} calls"

    def anthropic(self, request: Json) -> list[Json]:
        blocks = [b for m in request["messages"] for b in m["content"] if isinstance(b, dict)]
        results = [block for block in blocks if block["type"] == "tool_result"]
        command = self.next_command(results) if request.get("tools") else None
        block: Json = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": self.farewell()}
        if command:
            name = next(it["name"] for it in request["tools"] if it["name"].lower() == "bash")
            arguments = json.dumps({"command": command, "description": "a step"})
            block = {"type": "tool_use", "id": f"toolu_{len(results)}", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": arguments}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{len(results)}", "type": "message", "role": "assistant"}
        message_body = {**message, "model": request["model"], "content": [], "usage": usage}
        stop = {"stop_reason": "tool_use" if command else "end_turn"}
        return [
            {"type": "message_start", "message": message_body},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ]

    def openai(self, request: Json) -> list[Json]:
        results = [item for item in request["input"] if item.get("type") == "function_call_output"]
        content = [{"type": "output_text", "text": self.farewell()}]
        item: Json = {"type": "message", "role": "assistant", "content": content}
        if command := self.next_command(results):
            item = {
                "type": "function_call",
                "call_id": f"call_{len(results)}",
                "name": "exec_command",
                "arguments": json.dumps({"cmd": command}),
            }
        return [
            {"type": "response.created", "response": {"id": "response"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "response"}},
        ]

    def google(self, request: Json) -> list[Json]:
        parts = [part for content in request["contents"] for part in content["parts"]]
        part: Json = {"text": FAREWELL}
        if command := self.next_command([part for part in parts if "functionResponse" in part]):
            part = {"functionCall": {"name": "run_shell_command", "args": {"command": command}}}
        content = {"role": "model", "parts": [part]}
        return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Model

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_CONNECT(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            Handler(inner, self.client_address, self.server)

    def do_GET(self) -> None:
        if self.headers["Host"] == SITE:
            return self.answer(200, GREETING)
        # This status makes Codex fall back from a WebSocket at once.
        self.answer(426 if self.headers["Upgrade"] else 404, "")

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        apis = {
            "/v1/messages": self.server.anthropic,
            "/v1/responses": self.server.openai,
            ":streamGenerateContent": self.server.google,
        }
        for end, api in apis.items():
            if self.path.split("?")[0].endswith(end):
                self.server.headers = str(self.headers)
                if json.loads(body).get("tools"):
                    self.server.request = body.decode()
                return self.answer(200, "".join(map(framed, api(json.loads(body)))))
        self.answer(404, "")

    def answer(self, status: int, body: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


def framed(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
