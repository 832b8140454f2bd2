"""The process that carries `stockade serve`'s stdio."""

import contextlib
import os
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from queue import SimpleQueue

from ._errors import Disconnected

StrPath = str | os.PathLike[str]

# The server gives its commands a second to end, and then saves what they changed.
EXIT_PATIENCE_S = 10
KEPT_STDERR_BYTES = 4096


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
    ) -> None:
        if isinstance(command, str) or isinstance(options, str):
            raise TypeError("`command` and `options` are lists of words, not strings")
        argv = [*((binary(), "serve") if command is None else command), *options]
        self._name = os.fspath(argv[0])
        pipe = subprocess.PIPE
        try:
            # Ctrl-C is for the caller to handle. Only a carrier such as ssh may need the terminal.
            self._process = subprocess.Popen(
                argv, stdin=pipe, stdout=pipe, stderr=pipe, env=env, start_new_session=not command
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
        assert self._process.stdout
        with self._process.stdout as stdout:
            yield from (line for line in stdout if line.endswith(b"\n"))

    def stop(self) -> str:
        """Ends its input, waits until it exits, and says how it did."""
        self._outbox.put(None)
        try:
            self._process.wait(EXIT_PATIENCE_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
        status = self._process.wait()
        # A carrier's own children can hold the pipe open.
        self._stderr_reader.join(1)
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        said = self._stderr.decode(errors="replace").strip()
        return f"{self._name} {how}" + (f": {said}" if said else "")

    def _write(self) -> None:
        assert self._process.stdin
        # A server that has gone is noticed where its output ends.
        with contextlib.suppress(OSError), self._process.stdin as stdin:
            for line in iter(self._outbox.get, None):
                stdin.write(line)
                stdin.flush()

    def _keep_stderr(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stderr:
            while chunk := os.read(stderr.fileno(), KEPT_STDERR_BYTES):
                self._stderr = (self._stderr + chunk)[-KEPT_STDERR_BYTES:]
