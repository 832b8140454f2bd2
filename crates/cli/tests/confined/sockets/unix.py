"""Uses its own sockets while it has a second thread."""

import contextlib
import os
import signal
import socket
import threading
from socket import AF_UNIX, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM

threading.Thread(target=threading.Event().wait, daemon=True).start()
for name in ["own.sock", os.path.abspath("whole.sock"), os.environ["TMPDIR"] + "/s", "\0own"]:
    for kind in [SOCK_STREAM, SOCK_SEQPACKET, SOCK_DGRAM]:
        with socket.socket(AF_UNIX, kind) as server, socket.socket(AF_UNIX, kind) as client:
            server.bind(name)
            if kind == SOCK_DGRAM:
                client.sendto(b"a", name)
                client.sendmsg([b"b", b"c"], [], 0, name)
                assert (server.recv(9), server.recv(9)) == (b"a", b"bc")
            else:
                server.listen()
            client.connect(name)
            socket.send_fds(client, [b"file"], [os.open("README.md", os.O_RDONLY)])
            peer = server if kind == SOCK_DGRAM else server.accept()[0]
            text, [file], *_ = socket.recv_fds(peer, 9, 1)
            assert (text, os.fstat(file).st_ino) == (b"file", os.stat("README.md").st_ino)
        with contextlib.suppress(ValueError):
            os.remove(name)

# A message that is larger than the socket's buffer waits for room.
with socket.create_server(("127.0.0.1", 0)) as server:
    near = socket.create_connection(server.getsockname())
    far, data, received = server.accept()[0], os.urandom(8 << 20), []
    reader = threading.Thread(target=lambda: received.append(far.makefile("rb").read()))
    reader.start()
    assert near.sendmsg([data[:5], data[5:]]) == len(data)
    near.close()
    reader.join()
    assert received == [data]

near, far = socket.socketpair()
with contextlib.suppress(BlockingIOError):
    while True:
        near.sendmsg([bytes(1 << 16)], [], socket.MSG_DONTWAIT)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
far.close()
with contextlib.suppress(BrokenPipeError):
    near.sendmsg([b"x"])
    raise SystemExit("no error")
assert signal.sigpending() == {signal.SIGPIPE}
assert "lo" in dict(socket.if_nameindex()).values()
print("done")
