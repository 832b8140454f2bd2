"""Makes sockets once the command in its arguments runs, and counts those that it reached."""

import contextlib
import os
import select
import socket
import subprocess
import sys
import threading
from socket import AF_UNIX, SOCK_DGRAM


def attempts() -> None:
    for name in ["stream", "link"]:
        with contextlib.suppress(OSError):
            socket.socket(AF_UNIX).connect(name)
    for client in [socket.socket(AF_UNIX, SOCK_DGRAM), socket.socketpair(type=SOCK_DGRAM)[0]]:
        # Nobody reads, and a queue may hold as few as ten.
        client.setblocking(False)
        with contextlib.suppress(OSError):
            client.sendto(b"x", "datagram")
        for flags in [0, 0x1000]:
            with contextlib.suppress(OSError):
                client.sendmsg([b"x"], [], flags, "datagram")
        with contextlib.suppress(OSError):
            client.connect("datagram")
            client.send(b"x")


def swap(datagram: socket.socket) -> None:
    harmless = socket.socket()
    while True:
        os.dup2(datagram.fileno(), changing.fileno())
        os.dup2(harmless.fileno(), changing.fileno())


changing = socket.socket(AF_UNIX, SOCK_DGRAM)
if len(sys.argv) > 1:
    pipe = subprocess.PIPE
    command = subprocess.Popen([*sys.argv[1:], "--", "python3", __file__], stdin=pipe, stdout=pipe)
    command.stdout.readline()
    os.remove("stream")
    stream, datagram = socket.socket(AF_UNIX), socket.socket(AF_UNIX, SOCK_DGRAM)
    stream.bind("stream")
    stream.listen()
    datagram.bind("datagram")
    command.communicate(b"\n")
    assert command.returncode == 0
    print(len(select.select([stream, datagram], [], [], 0)[0]))
    for name in ["stream", "datagram", "link"]:
        os.remove(name)
else:
    # The host takes over a name that was the command's.
    own = socket.socket(AF_UNIX)
    own.bind("stream")
    os.symlink("stream", "link")
    print(flush=True)
    input()
    attempts()
    second = threading.Thread(target=attempts)
    second.start()
    second.join()
    second = threading.Thread(target=swap, args=[socket.socket(AF_UNIX, SOCK_DGRAM)], daemon=True)
    second.start()
    for _ in range(500):
        with contextlib.suppress(OSError):
            changing.sendmsg([b"x"], [], socket.MSG_DONTWAIT, "datagram")
