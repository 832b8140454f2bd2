"""The process that carries `stockade serve`'s stdio."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from queue import Empty, SimpleQueue

from . import _wsl
from ._errors import Disconnected, printable

StrPath = str | os.PathLike[str]

# The server gives its commands a second to end, and then saves what they changed.
EXIT_TIMEOUT_S = 10
KEPT_STDERR_BYTES = 4096
MAX_LINE_BYTES = 256 << 20
LINK_TIMEOUT_S = 60.0
# Silence is counted in intervals, so that a process which was stopped doesn't blame its peer.
KEEPALIVE_INTERVALS = 4
# What a shell exits with when it finds no such program.
NOT_FOUND = 127
# Keeps the console's Ctrl-C from a process, as a new session does elsewhere.
NO_CONSOLE = 0
if sys.platform == "win32":
    NO_CONSOLE = subprocess.CREATE_NO_WINDOW


def binary() -> str:
    """The path of the `stockade` program: $STOCKADE_BINARY, or else the one in this wheel."""
    if chosen := os.environ.get("STOCKADE_BINARY"):
        return chosen
    with contextlib.suppress(metadata.PackageNotFoundError):
        for file in metadata.files("stockade") or []:
            if file.name == "stockade":
                # `pip install --target` moves scripts after it has recorded their paths.
                moved = os.path.join(os.path.dirname(__file__), "../bin/stockade")
                return os.path.realpath(next(filter(os.path.isfile, [str(file.locate())]), moved))
    advice = "install the wheel, or set STOCKADE_BINARY"
    raise Disconnected("closed", f"this copy of the package has no binary; {advice}")


class Server:
    """Lines go out from a thread of its own, so that sending never blocks."""

    def __init__(
        self,
        command: Sequence[StrPath] | None,
        options: Sequence[StrPath],
        env: Mapping[str, str] | None,
        link_timeout: float | None,
    ) -> None:
        if link_timeout is not None and not 0.1 <= link_timeout <= threading.TIMEOUT_MAX:
            raise ValueError("`link_timeout` is a finite number of seconds, at least 0.1")
        self.link_timeout = link_timeout or (LINK_TIMEOUT_S if command else None)
        self._interval = self.link_timeout and self.link_timeout / KEEPALIVE_INTERVALS
        self._silent_intervals = 0
        self._is_stopping = threading.Event()
        if isinstance(command, str) or isinstance(options, str):
            raise TypeError("`command` and `options` are lists of words, not strings")
        if command is not None:
            argv = [*command, *options]
        elif _wsl.IS_WINDOWS:
            argv = [*_wsl.command(has_options=bool(options)), *options]
        else:
            argv = [binary(), "serve", *options]
        self._name = os.fspath(argv[0])
        pipe = subprocess.PIPE
        try:
            # The caller handles Ctrl-C. Only a transport such as ssh may need the terminal.
            self._process = subprocess.Popen(
                argv,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=_wsl.environment(argv, env),
                start_new_session=not command,
                creationflags=0 if command else NO_CONSOLE,
            )
        except OSError as cause:
            raise Disconnected("closed", f"cannot start {self._name}: {cause.strerror}") from cause
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._stderr = b""
        self._stderr_reader = threading.Thread(target=self._keep_stderr, daemon=True)
        self._stderr_reader.start()
        threading.Thread(target=self._write, daemon=True).start()

    def send(self, line: bytes) -> None:
        self._outbox.put(line)

    def lines(self) -> Iterator[bytes]:
        """Those that aren't blank. One that is too long is a `ValueError`."""
        assert self._process.stdout
        line = bytearray()
        with self._process.stdout as stdout:
            while chunk := os.read(stdout.fileno(), 1 << 16):
                # Any byte counts, so a long message on a slow link is no hang.
                self._silent_intervals = 0
                *ends, start = chunk.split(b"\n")
                for end in ends:
                    if (line := line + end).strip():
                        yield bytes(line)
                    line.clear()
                line += start
                if len(line) > MAX_LINE_BYTES:
                    raise ValueError(f"the server sent a line of over {MAX_LINE_BYTES} bytes")

    def wait_for_silence(self) -> str | None:
        """Says what happened, unless it was stopped first."""
        while not self._is_stopping.wait(self._interval):
            self._silent_intervals += 1
            if self._silent_intervals <= KEEPALIVE_INTERVALS:
                continue
            # Its own children may have held its output open.
            if self._process.poll() is not None:
                return self.stop()
            silence = f"nothing has come through {self._name} for {self.link_timeout:g}s"
            return silence + self._stderr_tail()
        return None

    def stop(self, timeout: float = EXIT_TIMEOUT_S) -> str:
        """Ends its input, waits until it exits, and says how it did."""
        self._is_stopping.set()
        self._outbox.put(None)
        try:
            self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            self._process.kill()
        status = self._process.wait()
        # A transport's own children can hold the pipe open.
        self._stderr_reader.join(1)
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        advice = "; install stockade there, or give its full path" if status == NOT_FOUND else ""
        return f"{self._name} {how}{self._stderr_tail()}{advice}"

    def _stderr_tail(self) -> str:
        said = " ".join(self._stderr.decode(errors="replace").split())
        return said and f": {printable(said)}"

    def _next_line(self) -> bytes | None:
        """A blank one keeps an idle link alive."""
        try:
            return self._outbox.get(timeout=self._interval)
        except Empty:
            return b"\n"

    def _write(self) -> None:
        assert self._process.stdin
        # A server that has gone is noticed where its output ends.
        with contextlib.suppress(OSError), self._process.stdin as stdin:
            for line in iter(self._next_line, None):
                stdin.write(line)
                stdin.flush()

    def _keep_stderr(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stderr:
            while chunk := os.read(stderr.fileno(), KEPT_STDERR_BYTES):
                self._stderr = (self._stderr + chunk)[-KEPT_STDERR_BYTES:]
