"""Runs this folder's tests, in the network namespace that the caller made for them."""

import fcntl
import socket
import struct
import sys
import unittest
from pathlib import Path

SIOCSIFFLAGS, IFF_UP = 0x8914, 1

with socket.socket() as any_socket:
    fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
discover = ["discover", "--verbose", "--start-directory", str(Path(__file__).parent)]
unittest.main(module=None, argv=[sys.argv[0], *discover, *sys.argv[1:]])
