"""Stands in for the jail: holds a new network, covers files, and makes sockets on request."""

import fcntl
import json
import socket
import struct
import subprocess

control = socket.socket(fileno=0)
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
for source, target in json.loads(control.recv(1 << 16)):
    subprocess.check_call(["mount", "--bind", source, target])
while message := control.recv(1024):
    with socket.socket(*json.loads(message)) as made:
        socket.send_fds(control, [b"."], [made.fileno()])
