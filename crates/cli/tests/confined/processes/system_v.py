"""Uses System V IPC between two processes, under a key that the host has too."""

import ctypes
import errno
import os
import signal
import struct

KEY, CREATE, EXCLUSIVE, REMOVE, STATUS = 0x5354, 0o1600, 0o2000, 0, 2
c = ctypes.CDLL(None, use_errno=True)
c.shmat.restype = ctypes.c_void_p
buffer = ctypes.create_string_buffer(256)


def fails(result: int, expected: int) -> bool:
    return (result, ctypes.get_errno()) == (-1, expected)


assert fails(c.shmget(KEY, 0, 0), errno.ENOENT)
assert fails(c.semget(KEY, 0, 0), errno.ENOENT)
assert fails(c.msgget(KEY, 0), errno.ENOENT)
# The host's have the id and the place 0. The other requests are those that list.
for request in [STATUS, REMOVE, 11, 13, 15, 18, 20]:
    assert c.shmctl(0, request, buffer) == c.msgctl(0, request, buffer) == -1
    assert c.semctl(0, 0, request, buffer) == -1
assert c.shmat(0, None, 0) == 2**64 - 1
assert c.semop(0, struct.pack("Hhh", 0, 1, 0), 1) == -1
assert c.msgsnd(0, struct.pack("lc", 1, b"x"), 1, 0) == -1
tables = [f"/proc/sysvipc/{kind}" for kind in ["shm", "sem", "msg"]]
assert [len(open(table).readlines()) for table in tables] == [1, 1, 1]

memory, lock, queue = c.shmget(KEY, 64, CREATE), c.semget(KEY, 1, CREATE), c.msgget(KEY, CREATE)
assert fails(c.shmget(KEY, 64, CREATE | EXCLUSIVE), errno.EEXIST)
assert fails(c.shmget(KEY, 1 << 20, 0), errno.EINVAL)
assert [open(table).readlines()[1].split()[0] for table in tables] == [str(KEY)] * 3
assert c.msgctl(queue, STATUS, buffer) == 0 and struct.unpack_from("i", buffer) == (KEY,)
if os.fork() == 0:
    ctypes.memmove(c.shmat(c.shmget(KEY, 0, 0), None, 0), b"shared", 6)
    c.msgsnd(c.msgget(KEY, 0), struct.pack("l4s", 1, b"sent"), 4, 0)
    os._exit(c.semop(c.semget(KEY, 0, 0), struct.pack("Hhh", 0, 1, 0), 1))
assert c.semop(lock, struct.pack("Hhh", 0, -1, 0), 1) == 0
assert c.msgrcv(queue, buffer, 9, ctypes.c_long(0), 0) == 4 and buffer.raw[8:12] == b"sent"
os.wait()

# A segment that is removed while attached loses its key, and keeps its id.
assert c.shmat(memory, None, 0) and c.shmctl(memory, REMOVE, None) == 0
assert ctypes.string_at(c.shmat(memory, None, 0)) == b"shared"
assert fails(c.shmget(KEY, 0, 0), errno.ENOENT)

# No handler has this call made again.
signal.signal(signal.SIGALRM, lambda *_: None)
signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
assert fails(c.msgrcv(queue, buffer, 9, ctypes.c_long(0), 0), errno.EINTR)
signal.setitimer(signal.ITIMER_REAL, 0)
assert c.shmget(0, 64, CREATE) >= 0
print("done")
