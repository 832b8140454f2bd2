"""Runs itself by the command in its arguments, and counts its own UDP sockets that got anything."""

import array
import contextlib
import fcntl
import os
import select
import socket
import struct
import subprocess
import sys

SIOCSIFFLAGS, SIOCSIFADDR = 0x8914, 0x8916
# The last is an address of the host's that is not on the loopback's network.
SERVERS = [("0.0.0.0", 8000), ("127.0.0.1", 8001), ("192.0.2.1", 8002)]


def udp() -> socket.socket:
    return socket.socket(type=socket.SOCK_DGRAM)


def passed(original: socket.socket) -> socket.socket:
    near, far = socket.socketpair()
    socket.send_fds(near, [b"."], [original.fileno()])
    return socket.socket(fileno=array.array("i", far.recvmsg(1, 64)[1][0][2])[0])


if len(sys.argv) > 1:
    fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", 0x49))
    alias = struct.pack("16sHH4s16x", b"lo:1", socket.AF_INET, 0, socket.inet_aton("192.0.2.1"))
    fcntl.ioctl(socket.socket(), SIOCSIFADDR, alias)
    servers = [udp() for _ in SERVERS]
    for server, address in zip(servers, SERVERS, strict=True):
        server.bind(address)
    subprocess.run([*sys.argv[1:], "--", "python3", __file__], check=True)
    print(len(select.select(servers, [], [], 0)[0]))
else:
    for address in SERVERS:
        first = udp()
        first.bind(("", 0))
        for client in [first, passed(first), socket.socket(fileno=os.dup2(first.fileno(), 99))]:
            for to in [address, (first.getsockname()[0], address[1])]:
                with contextlib.suppress(OSError):
                    client.sendto(b"x", to)
                with contextlib.suppress(OSError):
                    client.sendmsg([b"x"], [], 0, to)
                with contextlib.suppress(OSError):
                    client.connect(to)
                    os.write(client.fileno(), b"x")
        client.close()
