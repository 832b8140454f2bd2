"""Uses UDP on the loopback in each way that programs do."""

import ctypes
import os
import socket
import struct
import subprocess
from socket import AF_INET, AF_INET6, SOCK_DGRAM

socket.setdefaulttimeout(60)
for family, bound, name in [
    (AF_INET, "127.0.0.1", "localhost"),
    (AF_INET, "", "127.0.0.1"),
    (AF_INET6, "::1", "::1"),
    (AF_INET6, "::", "::ffff:127.0.0.1"),
]:
    server, client = socket.socket(family, SOCK_DGRAM), socket.socket(family, SOCK_DGRAM)
    server.bind((bound, 0))
    address = (name, server.getsockname()[1])
    client.sendto(b"", address)
    client.sendmsg([b"a", b"b"], [], 0, address)
    client.connect(address)
    client.send(b"c" * 60000)
    os.write(client.fileno(), b"d")
    os.writev(client.fileno(), [b"e", b"f"])
    client.dup().send(b"g")
    for expected in [b"", b"ab", b"c" * 60000, b"d", b"ef", b"g"]:
        data, sender = server.recvfrom(65536)
        assert (data, sender[1]) == (expected, client.getsockname()[1])
    server.sendto(b"answer", sender)
    assert client.recv(9) == b"answer"

# Two messages in one call, each of which is told its length.
text = ctypes.create_string_buffer(b"hi")
vector = ctypes.create_string_buffer(struct.pack("PN", ctypes.addressof(text), 2))
headers = ctypes.create_string_buffer(struct.pack("16xPN32x", ctypes.addressof(vector), 1) * 2)
assert ctypes.CDLL(None).sendmmsg(client.fileno(), headers, 2, 0) == 2
assert (server.recv(9), server.recv(9), headers.raw[56], headers.raw[120]) == (b"hi", b"hi", 2, 2)

server.close()
try:
    client.send(b"x")
    raise SystemExit(client.recv(1))
except ConnectionRefusedError:
    pass

# A shell moves its socket to another number.
server = socket.socket(AF_INET, SOCK_DGRAM)
server.bind(("", 0))
script = f"exec 3<> /dev/udp/127.0.0.1/{server.getsockname()[1]}; printf a >&3; head -c 1 <&3"
shell = subprocess.Popen(["bash", "-c", script], stdout=subprocess.PIPE)
server.sendto(*server.recvfrom(9))
assert shell.communicate()[0] == b"a"

# A socket is passed on, as a cluster's primary does.
near, far = socket.socketpair()
socket.send_fds(near, [b"."], [server.fileno()])
passed = socket.socket(fileno=socket.recv_fds(far, 1, 1)[1][0])
passed.sendmsg([b"own"], [], 0, server.getsockname())
assert server.recv(9) == b"own"

# A child goes on with a socket that its parent has closed.
client = socket.socket(AF_INET, SOCK_DGRAM)
client.connect(server.getsockname())
closed, tell = os.pipe()
if os.fork() == 0:
    os.read(closed, 1)
    os._exit(client.send(b"child"))
client.close()
os.write(tell, b".")
assert server.recv(9) == b"child"
print("done")
