"""Stands in for the jail: lays a new network out, hands its sockets over, then makes more."""

import fcntl
import json
import socket
import struct
import subprocess

control = socket.socket(fileno=0)
layout = json.loads(control.recv(1 << 16))
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
routes = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 0)
for request in layout["requests"]:
    routes.send(bytes(request))
    assert routes.recv(1024)[16:20] == bytes(4), request
for source, target in layout["files"]:
    subprocess.check_call(["mount", "--bind", source, target])


def make(kind, address=None, port=None):
    if kind == "raw":
        return socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP)
    if kind == "netfilter":
        return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 12)
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    made = socket.socket(family, socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM)
    if port:
        made.bind((address, port))
        if kind == "tcp":
            made.listen(4096)
    return made


while message := control.recv(1024):
    with make(*json.loads(message)) as made:
        socket.send_fds(control, [b"."], [made.fileno()])
