#!/usr/bin/env python3
"""Uses a worker through the Python SDK, and then kills the link: worker.py LEVEL EXEC...

EXEC is a command such as `podman exec -i NAME`, and LEVEL the isolation that it must give.
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from stockade import Client, Disconnected, Session
from stockade.protocol import SessionEvent

LEVEL, EXEC = sys.argv[1], sys.argv[2:]


def unconfined(script: str) -> str:
    return subprocess.check_output([*EXEC, "sh", "-ec", script], input="", text=True).strip()


def work(session: Session) -> None:
    session.write("notes", "one")
    report = session.exec("cat notes; rm notes; cat ~/private; touch /work/escaped")
    assert report["isolation"]["level"] == LEVEL, report
    assert report["stdout"]["text"] == "one" and report["exit_code"] != 0, report
    assert unconfined("cat ~/private; test ! -e /work/escaped") == "private"
    session.undo()
    assert session.read_text("notes") == "one"
    job = session.start("tr a b")
    job.write("a", close=True)
    assert job.wait()["stdout"]["text"] == "b"


def lose_link(session: Session, transport: int) -> None:
    def kill(event: SessionEvent) -> None:
        if event["kind"] == "stdout":
            os.kill(transport, signal.SIGKILL)

    try:
        session.exec("setsid flock held sh -c 'echo locked; sleep 600' & wait", on_event=kill)
        raise AssertionError("the call outlived its link")
    except Disconnected as error:
        assert "signal 9" in error.message, error
    unconfined(f"flock --timeout 60 {session.workspace}/held true")


def main() -> None:
    workspace = unconfined("echo private > ~/private; mktemp -d /work/check.XXXXXX")
    with tempfile.NamedTemporaryFile() as pid:
        transport = ["sh", "-c", 'echo $$ > "$0"; exec "$@"', pid.name, *EXEC, "stockade", "serve"]
        options = ["--proc", "empty"] if LEVEL == "full" else []
        with Client(transport, options=options, link_timeout=10) as client:
            session = client.open(workspace, approver=lambda _: "once")
            work(session)
            lose_link(session, int(Path(pid.name).read_text()))
    print(f"ok: {LEVEL} isolation, and a killed link ends its command")


if __name__ == "__main__":
    main()
