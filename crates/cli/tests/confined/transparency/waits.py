"""Makes the call that the argument names wait while signals come, and prints how it ended."""

import contextlib
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable


class Alarm(Exception):
    pass


def interrupt(call: Callable[[], object]) -> None:
    def ring(*_: object) -> None:
        raise Alarm

    signal.signal(signal.SIGALRM, ring)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        call()
    except Alarm:
        print("interrupted")


def connect(family: int, address: str | tuple[str, int]) -> None:
    server, first, second, third = (socket.socket(family) for _ in range(4))
    server.bind(address)
    server.listen(0)
    first.connect(server.getsockname())
    interrupt(lambda: second.connect(server.getsockname()))
    second.close()
    threading.Timer(0.1, server.accept).start()
    third.connect(server.getsockname())
    print("done", any(third.getsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, 16)))


def send() -> None:
    near, far = socket.socketpair()
    with contextlib.suppress(BlockingIOError):
        while True:
            near.send(bytes(4096), socket.MSG_DONTWAIT)
    interrupt(lambda: near.sendmsg([b"x"]))
    if os.fork() == 0:
        os.execlp(
            "python3", "python3", "-c", f"import os; os.read({os.dup2(far.fileno(), 99)}, 1 << 24)"
        )
    print("done", near.sendmsg([b"x"]))
    os.wait()


def open_fifo() -> None:
    def spawn_then_open() -> None:
        for _ in range(500):
            os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0)
        os.open("fifo", os.O_RDWR)

    os.mkfifo("fifo")
    threading.Thread(target=spawn_then_open, daemon=True).start()
    os.open("fifo", os.O_WRONLY)
    print("done")


{
    "unix": lambda: connect(socket.AF_UNIX, "socket"),
    "tcp": lambda: connect(socket.AF_INET, ("127.0.0.1", 0)),
    "send": send,
    "fifo": open_fifo,
}[sys.argv[1]]()
