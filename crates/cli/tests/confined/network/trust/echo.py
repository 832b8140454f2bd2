"""A gRPC service that echoes a call's token and logs it, and a client for it."""

import os
import queue
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc


def message(text: bytes) -> bytes:
    return bytes([0x0A, len(text)]) + text


def handler(name: str) -> grpc.RpcMethodHandler:
    def echo(requests: Iterable[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        token = dict(context.invocation_metadata())["token"]
        with open("calls", "a") as log:
            print(name, token, file=log)
        context.send_initial_metadata([("echo", token)])
        context.set_trailing_metadata([("echo", token)])
        for request in requests:
            yield message(request[2:] + f" {token}".encode())

    if name == "Each":
        return grpc.stream_stream_rpc_method_handler(echo)
    return grpc.unary_unary_rpc_method_handler(lambda one, context: next(echo([one], context)))


def serve() -> None:
    methods = {name: handler(name) for name in ("One", "Each", "Erase")}
    server = grpc.server(
        ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("Echo", methods)]
    )
    keys = grpc.ssl_server_credentials(
        [(Path("key.pem").read_bytes(), Path("cert.pem").read_bytes())]
    )
    ports = server.add_insecure_port("127.0.0.1:0"), server.add_secure_port("127.0.0.1:0", keys)
    server.start()
    Path("grpc-ports").write_text(" ".join(map(str, ports)))
    Path(os.environ["WS"], "ready").touch()
    server.wait_for_termination()


def call(target: str, name: str, option: str = "") -> None:
    if option == "-plaintext":
        channel = grpc.insecure_channel(target)
    else:
        channel = grpc.secure_channel(target, grpc.ssl_channel_credentials())
    options = {"metadata": [("token", os.environ["TOKEN"])], "timeout": 20}
    if name == "Each":
        # The second message waits for the first reply, so neither way may be held back.
        requests: queue.Queue[bytes | None] = queue.Queue()
        done = channel.stream_stream("/Echo/Each")(iter(requests.get, None), **options)
        for _ in range(2):
            requests.put(message(b"hi"))
            print(next(done)[2:].decode())
        requests.put(None)
    else:
        reply, done = channel.unary_unary(f"/Echo/{name}").with_call(message(b"hi"), **options)
        print(reply[2:].decode())
    for key, value in (*done.initial_metadata(), *done.trailing_metadata()):
        print(f"{key}: {value}")


if sys.argv[1] == "serve":
    serve()
else:
    call(*sys.argv[1:])
